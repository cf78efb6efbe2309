import java.util.Arrays;
import java.util.Random;
import java.util.function.IntFunction;

/**
 * Arithmetic and loops of the kinds that optimizers have got wrong. Each case is compiled on its first input, and then
 * prints a hash of what it gives for all its inputs, twice, since the first surprise may undo the compilation.
 */
public final class Pitfalls {
    private static final int N = 70, MAX = Integer.MAX_VALUE, MIN = Integer.MIN_VALUE;
    private static final int[] INTS = new Random(1).ints(N).toArray();
    private static final long[] LONGS = new Random(2).longs(N).toArray();
    private static final byte[] BYTES = new byte[N];
    private static final short[] SHORTS = new short[N];
    private static final char[] CHARS = new char[N];
    private static final double[] ODD = {1, Double.NaN, 0.0, -0.0, Double.NEGATIVE_INFINITY, Double.MIN_VALUE};

    static {
        for (int i = 0; i < N; i++) {
            BYTES[i] = (byte) INTS[i];
            CHARS[i] = (char) (SHORTS[i] = (short) INTS[i]);
        }
    }

    static int attempt(IntFunction<Object> body, int input) {
        try {
            return Arrays.deepHashCode(new Object[] {body.apply(input)});
        } catch (ArithmeticException | IndexOutOfBoundsException e) {
            return e.getClass().getName().hashCode();
        }
    }

    static void show(String name, int inputs, IntFunction<Object> body) {
        int hash = 0;
        for (int call = 0; call < 600; call++) attempt(body, call < 300 ? 0 : call % inputs);
        for (int input = 0; input < 2 * inputs; input++) hash = 31 * hash + attempt(body, input % inputs);
        System.out.println(name + " " + hash);
    }

    private static final int[] EDGES = {0, 60, -3, MAX, MAX - 2, MAX - 40, MIN, MIN + 2, MIN + 40};

    /** Limits, strides, scales and offsets near the ends of the types. Counters that wrap are stopped by `trips`. */
    static Object extremes(int input) {
        int from = EDGES[input % 9], to = EDGES[(input / 9 + 1) % 9], trips = 0;
        long sum = 0, far = from * (1L << 32), limit = far + (to - from);
        int[] a = new int[N];
        for (int i = from; i <= to && ++trips < 50; i += 7) sum += i;
        for (int i = to; i >= from && ++trips < 100; i -= 1 << 30) sum += i;
        for (long i = far | 0xffff_fff0L * (input & 1); i < limit && ++trips < 150; i += 5) sum ^= i;
        try {
            for (int i = from; i < to; i++) a[2 * i - 2 * from] = i;
        } catch (ArrayIndexOutOfBoundsException e) {
            sum++;
        }
        try {
            for (int i = to; i > from; i--) a[i * 0x4000_0001 + to * -0x4000_0001 + 60]++;
        } catch (ArrayIndexOutOfBoundsException e) {
            sum += 2;
        }
        return new Object[] {sum, trips, a};
    }

    /** A load far outside the array would fault if it ran before its own check. */
    static Object loadsFollowChecks(int input) {
        int[] a = INTS;
        int index = input == 0 ? 5 : EDGES[input], sum = 0;
        for (int i = 0; i < 30; i++) {
            if (input < 2) sum += a[index - 3] + a[index] + a[index + 3];
            if (index >= 0 && index < a.length) sum += a[index];
            if (i > 100 - 12 * input) sum += a[i + index];
        }
        return sum;
    }

    static Object divisionsStayBehindTests(int input) {
        int divisor = input == 0 ? 7 : input - 2, sum = 0;
        for (int i = 0; i < 20; i++) if (divisor != 0) sum += MIN / divisor + (int) (Long.MIN_VALUE % divisor);
        for (int i = 20; i > 0; i--) sum += 1000 / i;
        for (int i = 20; i > -input; i--) sum += 1000 % i;
        return sum;
    }

    static Object foldedComparisons(int input) {
        int x = input == 0 ? 5 : EDGES[input], seen = 0, low = x - 1;
        if (x >= 0 && (seen = 1) > 0 && x < 10) return seen + low;
        if (x > MIN + 1 && x <= MAX - 2) seen += 10;
        return new int[] {seen, low, x};
    }

    /** It is entered while it runs, with values of every type alive. */
    static String runningLoop() {
        long j = 1;
        float f = -0.0f;
        double d = 1;
        String s = "s";
        for (int i = 0; i < 400_000; i++) {
            j = j * 31 + i;
            d = -d * 1.000001;
            if (i == 399_990) s += f + " " + j;
        }
        return s + d;
    }

    static Object minimaAndMaxima(int input) {
        double[] a = new double[N], b = new double[N];
        float[] f = new float[N];
        Arrays.fill(a, ODD[input % 6]);
        Arrays.fill(b, ODD[input / 6]);
        b[input * 7 % N] = ODD[input % 6];
        double least = ODD[input / 6], most = least;
        for (int i = 0; i < N; i++) {
            least = Math.min(least, b[i]);
            most = Math.max(b[i], most);
        }
        for (int i = 0; i < N; i++) f[i] = Math.max((float) b[i], (float) a[i]);
        for (int i = 0; i < N; i++) a[i] = Math.min(b[i], a[i]);
        return new Object[] {least, most, a, f, Math.min(least, least), Math.max(a[0], b[0])};
    }

    private static final float QUIET = Float.intBitsToFloat(0x7fc0_0001), OTHER = Float.intBitsToFloat(0x7fc0_0002);

    static Object constantsStayApart(int input) {
        float[] f = new float[4 * N];
        double[] d = new double[2 * N];
        for (int i = 0; i < N; i++) {
            f[i] = 0.0f;
            f[i + N] = -0.0f;
            f[i + 2 * N] = QUIET;
            f[i + 3 * N] = OTHER;
        }
        for (int i = 0; i < 2 * N; i++) d[i] = i % 3 == input ? 0.0 : -0.0;
        long bits = Float.floatToRawIntBits(input == 1 ? QUIET : OTHER);
        for (float each : f) bits = 31 * bits + Float.floatToRawIntBits(each);
        return new Object[] {bits, d, input + -0.0, -0.0 * input + 0.0, 0.0 - input};
    }

    static Object onlyFmaIsFused(int input) {
        float[] a = new float[N], fused = new float[N], apart = new float[N];
        Arrays.fill(a, 0x1.fffffep23f + input);
        for (int i = 0; i < N; i++) fused[i] = Math.fma(a[i], 0x1.000004p28f, 0x1.fep5f);
        for (int i = 0; i < N; i++) apart[i] = a[i] * a[i] - 0x1.fffffcp47f;
        return new Object[] {fused, apart, Math.fma(a[0], 0x1.000004p28f, 0x1.fep5f), a[1] * a[2] - 0x1.fffffcp47f};
    }

    static Object overlaps(int input) {
        int distance = input == 0 ? 40 : input - 41;
        int[] up = Arrays.copyOf(INTS, 200), down = up.clone(), copied = up.clone();
        byte[] bytes = Arrays.copyOf(BYTES, 200);
        for (int i = 40; i < 160; i++) up[i + distance] = up[i] + i;
        for (int i = 159; i >= 40; i--) down[i + distance] = down[i] + i;
        for (int i = 40; i < 160; i++) bytes[i + distance] = (byte) (bytes[i] + 1);
        System.arraycopy(copied, 40, copied, 40 + distance, input);
        return new Object[] {up, down, bytes, copied};
    }

    static Object runningValuesAreUsed(int input) {
        int[] sums = new int[N];
        int sum = input, most = MIN, mixed = 0;
        for (int i = 0; i < N; i++) sums[i] = sum += INTS[i];
        for (int i = 0; i < N; i++) mixed += most = Math.max(most, INTS[i]);
        for (int i = 0; i < N; i++) sum += sum > 0 ? INTS[i] : 1;
        return new Object[] {sums, mixed, sum};
    }

    static Object narrowShifts(int input) {
        int count = input - 34;
        byte[] b = new byte[N];
        short[] s = new short[N];
        char[] c = new char[N];
        long[] rotated = new long[N];
        for (int i = 0; i < N; i++) b[i] = (byte) (BYTES[i] >>> count ^ BYTES[i] << count ^ BYTES[i] >>> 3 ^ BYTES[i] << 9);
        for (int i = 0; i < N; i++) s[i] = (short) (SHORTS[i] >>> count ^ SHORTS[i] >> count + 1 ^ SHORTS[i] >>> 20);
        for (int i = 0; i < N; i++) c[i] = (char) (CHARS[i] >> count ^ CHARS[i] << 17);
        for (int i = 0; i < N; i++) rotated[i] = Long.rotateLeft(LONGS[i], count) + Integer.rotateRight(INTS[i], -count);
        return new Object[] {b, s, c, rotated};
    }

    static Object narrowBits(int input) {
        byte[] least = new byte[N], counts = new byte[N];
        short[] reversed = new short[N], zeros = new short[N];
        for (int i = 0; i < N; i++) least[i] = (byte) Math.min(BYTES[i] + 100, BYTES[i] * input);
        for (int i = 0; i < N; i++) counts[i] = (byte) Integer.bitCount(BYTES[i]);
        for (int i = 0; i < N; i++) reversed[i] = (short) (Integer.reverseBytes(SHORTS[i]) ^ Short.reverseBytes(SHORTS[i]));
        for (int i = 0; i < N; i++) {
            zeros[i] = (short) (Integer.numberOfLeadingZeros(CHARS[i]) + Integer.numberOfTrailingZeros(SHORTS[i] & 0x100));
        }
        return new Object[] {least, counts, reversed, zeros};
    }

    /** A run of ones rounds up as a float. */
    static Object leadingZeros(int input) {
        int[] a = new int[N];
        long[] b = new long[N];
        for (int i = 0; i < N; i++) {
            a[i] = (1 << i) - input;
            b[i] = (1L << i) - input;
        }
        for (int i = 0; i < N; i++) a[i] = Integer.numberOfLeadingZeros(a[i]);
        for (int i = 0; i < N; i++) b[i] = Long.numberOfLeadingZeros(b[i]);
        return new Object[] {a, b};
    }

    static Object neighbouringStores(int input) {
        byte[] a = new byte[64];
        int base = EDGES[input], index = (input == 0 ? 8 : 62) - base, value = INTS[input];
        try {
            a[index + base] = (byte) value;
            a[index + 1 + base] = (byte) (value >> 8);
            a[index + MAX + base + MAX + 4] = (byte) (value >> 16);
            a[index + 3 + base] = (byte) (value >> 24);
        } catch (ArrayIndexOutOfBoundsException e) {
            a[0] = 1;
        }
        return a;
    }

    public static void main(String[] args) {
        show("extremes", 81, Pitfalls::extremes);
        show("loadsFollowChecks", 9, Pitfalls::loadsFollowChecks);
        show("divisionsStayBehindTests", 4, Pitfalls::divisionsStayBehindTests);
        show("foldedComparisons", 9, Pitfalls::foldedComparisons);
        System.out.println(runningLoop());
        show("minimaAndMaxima", 36, Pitfalls::minimaAndMaxima);
        show("constantsStayApart", 3, Pitfalls::constantsStayApart);
        show("onlyFmaIsFused", 2, Pitfalls::onlyFmaIsFused);
        show("overlaps", 82, Pitfalls::overlaps);
        show("runningValuesAreUsed", 2, Pitfalls::runningValuesAreUsed);
        show("narrowShifts", 100, Pitfalls::narrowShifts);
        show("narrowBits", 5, Pitfalls::narrowBits);
        show("leadingZeros", 2, Pitfalls::leadingZeros);
        show("neighbouringStores", 9, Pitfalls::neighbouringStores);
    }
}
