// Java 22
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Random;

/** Each public method is a kind of loop that must be vectorized. Prints the name and a hash of the work of each, or of one. */
public final class LoopKinds {
    private static final int N = 1003;
    private static final VarHandle INTS = MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN);

    private final Random random = new Random(1);
    private final int[] a = random.ints(N, -99, 99).toArray(), b = random.ints(N).toArray(), out = new int[3 * N];
    private final byte[] bytes = new byte[4 * N];
    private final float[] floats = new float[N];
    private final double[] doubles = random.doubles(N).toArray();
    private final ByteBuffer direct = ByteBuffer.allocateDirect(4 * N), heap = ByteBuffer.wrap(bytes);
    private final MemorySegment segment = Arena.ofConfined().allocate(4 * N, 8);
    private final String wide = "ab\u0394".repeat(N / 3);
    private int size = N, position;
    private long total;

    public static void main(String[] args) throws Exception {
        Method[] methods = LoopKinds.class.getDeclaredMethods();
        Arrays.sort(methods, Comparator.comparing(Method::getName));
        for (Method method : methods) {
            if (method.getModifiers() != Modifier.PUBLIC || args.length > 0 && !method.getName().equals(args[0])) continue;
            LoopKinds it = new LoopKinds();
            it.random.nextBytes(it.bytes);
            it.direct.put(0, it.bytes);
            it.segment.copyFrom(MemorySegment.ofArray(it.bytes));
            for (int call = 0; call < 60; call++) method.invoke(it);
            Object[] all = {it.out, it.bytes, it.floats, it.segment.toArray(ValueLayout.JAVA_INT), it.direct, it.position, it.total};
            System.out.println(method.getName() + " " + Arrays.deepHashCode(all));
        }
    }

    public void longCounter() {
        for (long i = 0; i < size; i++) out[(int) i] = a[(int) i] + 1;
    }

    public void bottomTested() {
        int i = 0;
        do out[i] += a[i]; while (++i < size);
    }

    public void countingDown() {
        for (int n = size; n-- > 0; ) out[n] = a[n] ^ b[n];
    }

    public void fieldsAsState() {
        position = 0;
        for (int value : a) {
            out[position++] = value;
            total += value;
        }
    }

    public void absoluteBuffer() {
        for (int i = 0; i < size; i++) direct.putInt(4 * i, heap.getInt(4 * i) + 1);
    }

    public void relativeBuffer() {
        int sum = 0;
        for (heap.clear(); heap.hasRemaining(); ) sum += heap.getShort();
        total += sum;
    }

    public void memorySegment() {
        for (long i = 0; i < size; i++) segment.setAtIndex(ValueLayout.JAVA_INT, i, segment.getAtIndex(ValueLayout.JAVA_INT, i) * 3);
    }

    public void viewOfBytes() {
        for (int i = 0; i < size; i++) out[i] = (int) INTS.get(bytes, 4 * i);
    }

    public void wideString() {
        int count = 0;
        for (int i = 0; i < wide.length(); i++) if (wide.charAt(i) > 255) count++;
        total += count;
    }

    public void conditionalBytes() {
        for (int i = 0; i < size; i++) if (bytes[i + N] > 100) bytes[i] = ' ';
    }

    public void storesWithGaps() {
        for (int i = 0; i < size; i++) out[3 * i] = a[i] / 7 + b[i] % 9;
    }

    public void previousValue() {
        for (int i = 0, last = 0; i < size; last = a[i++]) out[i] = a[i] - last;
    }

    public void lastValue() {
        int last = 0;
        for (int i = 0; i < size; i++) out[i] = last = a[i] + b[i];
        total += last;
    }

    public void rareBranch() {
        int best = 0, largest = Integer.MIN_VALUE;
        for (int i = 0; i < size; i++) {
            if (b[i] > largest) {
                largest = b[i];
                best = i;
            }
        }
        total += best;
    }

    /** The NaN that comes out must be the one that went in, bit for bit. */
    public void extremesOfNaN() {
        floats[500] = Float.NaN;
        float least = Float.POSITIVE_INFINITY, greatest = -55555.5f;
        for (int i = 0; i < size; i++) {
            least = Math.min(least, floats[i]);
            greatest = Math.max(greatest, floats[i]);
            out[i] = Float.floatToRawIntBits(Math.min(a[i] * 1.1f, floats[i]));
        }
        total += 31L * Float.floatToRawIntBits(least) + Float.floatToRawIntBits(greatest);
    }

    public void manyArrays() {
        int[] c = out;
        int k = position;
        for (int i = 0; i < 300; i++) {
            c[i] = a[i + k] + a[i + 2 * k] + a[i + 3 * k] + a[i + 4 * k] + a[i + 5 * k] + a[i + 6 * k] + a[i + 7 * k]
                    + b[i + k] + b[i + 2 * k] + b[i + 3 * k] + b[i + 4 * k] + b[i + 5 * k] + b[i + 6 * k] + b[i + 7 * k];
        }
        position = k + 1;
    }

    /** More vectors and more masks are live at once than any machine has registers for. The exit keeps it whole. */
    public void spills() {
        for (int i = 0; i < size; i++) {
            int v = b[i];
            if (v == b[0] && i > 0 == v > 0 && a[i] > 98) break;
            int a0 = v * v + 1, a1 = a0 * v, a2 = a1 * a0, a3 = a2 + a1, a4 = a3 * a2, a5 = a4 ^ a3, a6 = a5 * a4, a7 = a6 - a5;
            int b0 = v > a7 ? a7 + 1 : a0, b1 = b0 > a1 ? b0 + 3 : a2, b2 = b1 > a2 ? b1 + 5 : a3, b3 = b2 > a3 ? b2 + 7 : a4;
            int b4 = b3 > a4 ? b3 + 9 : a5, b5 = b4 > a5 ? b4 + 2 : a6, b6 = b5 > a6 ? b5 + 4 : a7, b7 = b6 * b5;
            int c0 = b7 + b6, c1 = c0 * b7, c2 = c1 + c0, c3 = c2 * c1, c4 = c3 ^ c2, c5 = c4 * c3, c6 = c5 - c4, c7 = c6 * c5;
            int d0 = c7 + c6, d1 = d0 * c7, d2 = d1 + d0, d3 = d2 * d1, d4 = d3 ^ d2, d5 = d4 * d3, d6 = d5 - d4, d7 = d6 * d5;
            int e0 = d7 + d6, e1 = e0 * d7, e2 = e1 + e0, e3 = e2 * e1, e4 = e3 ^ e2, e5 = e4 * e3, e6 = e5 - e4, e7 = e6 * e5;
            int f0 = e7 + e6, f1 = f0 * e7, f2 = f1 + f0, f3 = f2 * f1, f4 = f3 ^ f2, f5 = f4 * f3, f6 = f5 - f4, f7 = f6 * f5;
            int g0 = f7 + f6, g1 = g0 * f7, g2 = g1 + g0, g3 = g2 * g1, g4 = g3 ^ g2, g5 = g4 * g3, g6 = g5 - g4, g7 = g6 * g5;
            out[i] = (g7 + g6 ^ g5 + g4 ^ g3 + g2 ^ g1 + g0 ^ f7 + f6 ^ f5 + f4 ^ f3 + f2 ^ f1 + f0
                    ^ e7 + e6 ^ e5 + e4 ^ e3 + e2 ^ e1 + e0 ^ d7 + d6 ^ d5 + d4 ^ d3 + d2 ^ d1 + d0 ^ c7 + c6 ^ c5 + c4 ^ c3 + c2 ^ c1 + c0)
                    + (b5 > a6 ? b7 : b6) + (b4 > a5 ? b6 : b5) + (b3 > a4 ? b5 : b4) + (b2 > a3 ? b4 : b3) + (b1 > a2 ? b3 : b2)
                    + (b0 > a1 ? b2 : b1) + (v > a7 ? b1 : b0) + (a0 ^ a1 + a2 ^ a3 + a4 ^ a5 + a6 ^ a7);
        }
    }

    public void polynomialBeforeARecurrence() {
        double sum = 0;
        for (int i = 0; i < size; i++) {
            double v = doubles[i];
            sum += 1 + v * (2 + v * (3 + v * (4 + v * (5 + v * (6 + v * (7 + v * (8 + v * (9 + v * (10 + v / 11)))))))));
            floats[i] = (float) sum;
        }
    }
}
