import java.lang.reflect.InvocationTargetException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Random;

/**
 * Runs the random loops that {@link LoopWriter} wrote for {@code COUNT} seeds from {@code FIRST}, and prints a hash of
 * all that each did, on arrays that overlap, end early and hold edge values.
 */
public final class Loops {
    public byte[] ba, bb, bc;
    public short[] sa, sb, sc;
    public char[] ca, cb, cc;
    public int[] ia, ib, ic;
    public long[] la, lb, lc;
    public float[] fa, fb, fc;
    public double[] da, db, dc;
    public ByteBuffer in, out;
    public int from, to, k, position, calls;
    public long total;
    /** What a counter is ahead of the index by, which brings it near the end of its type. */
    public int intBias;
    public long longBias;

    private static final int LENGTH = 1900, TAME_ROUNDS = 10, ROUNDS = 24;
    private static final Loops[] SAMPLES = {sample(1), sample(2)};
    private static final byte[] RAW = new byte[8 * LENGTH];
    private static final ByteBuffer[] DIRECT = {ByteBuffer.allocateDirect(RAW.length), ByteBuffer.allocateDirect(RAW.length)};

    public static void main(String[] args) throws Exception {
        new Random(3).nextBytes(RAW);
        int first = Integer.parseInt(args[0]), end = first + Integer.parseInt(args[1]);
        for (int seed = first; seed < end; seed++) System.out.println(seed + " " + run(seed));
    }

    public synchronized void call(int value) {
        calls = 31 * calls + value;
    }

    private static Loops sample(int seed) {
        Random random = new Random(seed);
        long[] edges = {0, 1, -1, 127, -128, 255, 32767, 65535, Integer.MIN_VALUE, Integer.MAX_VALUE, Long.MIN_VALUE,
            Long.MAX_VALUE, (1L << 60) + (1L << 36) + 1};
        double[] odd = {0.0, -0.0, 3e9, -3e19, 0.5, 1e18, -4294967296.5, Double.NaN, Double.POSITIVE_INFINITY};
        Loops s = new Loops();
        s.ba = new byte[LENGTH];
        s.sa = new short[LENGTH];
        s.ca = new char[LENGTH];
        s.ia = new int[LENGTH];
        s.la = new long[LENGTH];
        s.fa = new float[LENGTH];
        s.da = new double[LENGTH];
        for (int i = 0; i < LENGTH; i++) {
            long v = random.nextInt(6) == 0 ? edges[random.nextInt(edges.length)] : random.nextLong() >> random.nextInt(64);
            double d = random.nextInt(9) == 0 ? odd[random.nextInt(i < 200 ? 7 : odd.length)] : random.nextGaussian() * 99;
            s.ba[i] = (byte) v;
            s.sa[i] = (short) v;
            s.ca[i] = (char) v;
            s.ia[i] = (int) v;
            s.la[i] = v;
            s.fa[i] = (float) d;
            s.da[i] = d;
        }
        return s;
    }

    /** Makes the arrays whose letters are in {@code used}, with {@code n} elements. */
    private void fill(String used, int n, int round, int seed) {
        Loops a = SAMPLES[round & 1], b = SAMPLES[~round & 1];
        boolean same = round % 4 == 3;
        ba = a.ba; bb = b.ba; sa = a.sa; sb = b.sa; ca = a.ca; cb = b.ca; ia = a.ia; ib = b.ia;
        la = a.la; lb = b.la; fa = a.fa; fb = b.fa; da = a.da; db = b.da;
        for (char letter : used.toCharArray()) {
            switch (letter) {
                case 'b' -> { ba = Arrays.copyOf(ba, n); bc = same ? ba : new byte[n]; }
                case 's' -> { sa = Arrays.copyOf(sa, n); sc = same ? sa : new short[n]; }
                case 'c' -> { ca = Arrays.copyOf(ca, n); cc = same ? ca : new char[n]; }
                case 'i' -> { ia = Arrays.copyOf(ia, n); ic = same ? ia : new int[n]; }
                case 'l' -> { la = Arrays.copyOf(la, n); lc = same ? la : new long[n]; }
                case 'f' -> { fa = Arrays.copyOf(fa, n); fc = same ? fa : new float[n]; }
                case 'd' -> { da = Arrays.copyOf(da, n); dc = same ? da : new double[n]; }
                default -> {
                    in = buffer(0, 8 * n, seed);
                    out = same ? in.slice(3, 8 * n - 3).order(in.order()) : buffer(1, 8 * n, seed);
                }
            }
        }
    }

    private static ByteBuffer buffer(int number, int size, int seed) {
        ByteBuffer buffer = seed % 2 == 0 ? DIRECT[number].slice(0, size) : ByteBuffer.allocate(size);
        return buffer.put(0, RAW, number, size).order(seed % 3 == 0 ? ByteOrder.BIG_ENDIAN : ByteOrder.LITTLE_ENDIAN);
    }

    private long hash() {
        long hash = Arrays.hashCode(bc) + 3L * Arrays.hashCode(sc) + 5L * Arrays.hashCode(cc) + 7L * Arrays.hashCode(ic);
        hash = 31 * hash + Arrays.hashCode(lc) + 3L * Arrays.hashCode(fc) + 5L * Arrays.hashCode(dc);
        if (in != null) {
            int[] words = new int[out.capacity() / 4];
            hash = 31 * hash + in.position() + 3L * out.position();
            out.clear().order(ByteOrder.nativeOrder()).asIntBuffer().get(words);
            hash += Arrays.hashCode(words);
        }
        return ((31 * hash + position) * 31 + total) * 31 + calls;
    }

    private static long run(int seed) throws Exception {
        Class<?> cases = Class.forName("LoopCases" + seed / 100);
        var method = cases.getMethod("loop" + seed, Loops.class);
        String used = (String) cases.getField("used" + seed).get(null);
        Random random = new Random(seed);
        long hash = 0;
        for (int round = 0; round < ROUNDS; round++) {
            Loops s = new Loops();
            s.from = 9 + random.nextInt(3);
            // Between them, the seeds give the compiled code every short length.
            s.to = s.from + (round < TAME_ROUNDS ? 100 + random.nextInt(150) : round % 5 == 0 ? random.nextInt(600)
                : round == TAME_ROUNDS + 1 ? seed % 3 : random.nextInt(80));
            s.k = random.nextInt(19) - 9;
            // In one round, the counter wraps.
            int room = round == ROUNDS - 3 ? -random.nextInt(20) : random.nextInt(3);
            s.intBias = Integer.MAX_VALUE - s.to - room;
            s.longBias = Long.MAX_VALUE - s.to - room;
            s.fill(used, round >= ROUNDS - 2 ? s.to - 2 : 3 * s.to + 20, round, seed);
            try {
                hash = 31 * hash + (Long) method.invoke(null, s);
            } catch (InvocationTargetException thrown) {
                hash = 31 * hash + String.valueOf(thrown.getCause()).hashCode();
            }
            hash = 31 * hash + s.hash();
        }
        return hash;
    }
}
