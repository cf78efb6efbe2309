import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.Random;

/**
 * Seeded random loops for the vectorizer. {@code write FIRST COUNT} prints the class {@code LoopCases}, and {@code run
 * FIRST COUNT} prints a hash of all that each of its loops did, on arrays that overlap, end early and hold edge values.
 */
public final class Loops {
    public byte[] ba, bb, bc;
    public short[] sa, sb, sc;
    public char[] ca, cb, cc;
    public int[] ia, ib, ic;
    public long[] la, lb, lc;
    public float[] fa, fb, fc;
    public double[] da, db, dc;
    public int from, to, k;

    public static void main(String[] args) throws Exception {
        int first = Integer.parseInt(args[1]), end = first + Integer.parseInt(args[2]);
        if (args[0].equals("write")) {
            System.out.println("public final class LoopCases {");
            for (int seed = first; seed < end; seed++) System.out.println(new Writer(seed).method(seed));
            System.out.println("}");
            return;
        }
        for (int seed = first; seed < end; seed++) System.out.println(seed + " " + run(seed));
    }

    private static final int LENGTH = 1900, TAME_ROUNDS = 14, ROUNDS = 30;
    private static final Loops[] SAMPLES = {sample(1), sample(2)};

    private static Loops sample(int seed) {
        Random random = new Random(seed);
        long[] edges = {0, 1, -1, 127, -128, 255, 32767, 65535, Integer.MIN_VALUE, Integer.MAX_VALUE, Long.MIN_VALUE};
        double[] odd = {0.0, -0.0, 3e9, -3e19, 0.5, Double.NaN, Double.POSITIVE_INFINITY};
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
            double d = random.nextInt(9) == 0 ? odd[random.nextInt(i < 200 ? 5 : odd.length)] : random.nextGaussian() * 99;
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

    private static long run(int seed) throws Exception {
        var method = Class.forName("LoopCases").getMethod("loop" + seed, Loops.class);
        Random random = new Random(seed);
        long hash = 0;
        for (int round = 0; round < ROUNDS; round++) {
            Loops s = new Loops(), a = SAMPLES[round & 1], b = SAMPLES[~round & 1];
            s.from = 9 + random.nextInt(3);
            s.to = s.from + random.nextInt(round < TAME_ROUNDS || round % 3 == 0 ? 600 : 40);
            s.k = random.nextInt(19) - 9;
            int n = round >= ROUNDS - 2 ? s.to - 2 : 3 * s.to + 20;
            boolean same = round % 4 == 3;
            s.ba = Arrays.copyOf(a.ba, n); s.bb = b.ba; s.bc = same ? s.ba : new byte[n];
            s.sa = Arrays.copyOf(a.sa, n); s.sb = b.sa; s.sc = same ? s.sa : new short[n];
            s.ca = Arrays.copyOf(a.ca, n); s.cb = b.ca; s.cc = same ? s.ca : new char[n];
            s.ia = Arrays.copyOf(a.ia, n); s.ib = b.ia; s.ic = same ? s.ia : new int[n];
            s.la = Arrays.copyOf(a.la, n); s.lb = b.la; s.lc = same ? s.la : new long[n];
            s.fa = Arrays.copyOf(a.fa, n); s.fb = b.fa; s.fc = same ? s.fa : new float[n];
            s.da = Arrays.copyOf(a.da, n); s.db = b.da; s.dc = same ? s.da : new double[n];
            try {
                hash = 31 * hash + (Long) method.invoke(null, s);
            } catch (InvocationTargetException thrown) {
                hash = 31 * hash + String.valueOf(thrown.getCause()).hashCode();
            }
            hash = 31 * hash + Arrays.hashCode(s.bc) + 3L * Arrays.hashCode(s.sc) + 5L * Arrays.hashCode(s.cc);
            hash = 31 * hash + Arrays.hashCode(s.ic) + 3L * Arrays.hashCode(s.lc);
            hash = 31 * hash + Arrays.hashCode(s.fc) + 3L * Arrays.hashCode(s.dc);
        }
        return hash;
    }

    private static final class Writer {
        private static final String[] TYPES = {"byte", "short", "char", "int", "long", "float", "double"};
        private final Random random;
        /** Most loops keep to one type, so that narrow lanes get their turn. */
        private final String main;
        private final boolean mixes, wanders;

        Writer(int seed) {
            random = new Random(seed * 0x9e3779b97f4a7c15L);
            main = pick(TYPES);
            mixes = random.nextInt(3) == 0;
            wanders = random.nextInt(3) == 0;
        }

        private String pick(String... choices) {
            return choices[random.nextInt(choices.length)];
        }

        private String type() {
            return mixes && random.nextBoolean() ? pick(TYPES) : main;
        }

        private static boolean isFloat(String type) {
            return type.equals("float") || type.equals("double");
        }

        private String element(String type, String arrays) {
            String index = !wanders ? "i" : pick("i", "i", "i + 1", "i - 2", "i - 9", "i + k", "2 * i", "3 * i + 1", "to - i", "from");
            return type.charAt(0) + pick(arrays.split(" ")) + "[" + index + "]";
        }

        private String constant(String type) {
            if (isFloat(type)) return "(" + type + ") " + pick("0.0", "-0.0", "0.3", "-7", "100");
            return pick("0", "1", "3", "7", "-33", "10", "31", "77", "255", "256", "-8", type.equals("long") ? "0x123456789abL" : "65535");
        }

        private String test() {
            String type = type();
            String test = expression(type, random.nextInt(2)) + pick(" < ", " <= ", " > ", " >= ", " == ", " != ") + expression(type, 0);
            return random.nextInt(6) == 0 ? "(" + test + pick(" && ", " || ") + test() + ")" : test;
        }

        private String expression(String type, int depth) {
            if (depth == 0) {
                return switch (random.nextInt(16)) {
                    case 0, 1, 2 -> constant(type);
                    case 3 -> "(" + type + ") " + pick("k", "i", "j");
                    case 4 -> type.charAt(0) + "b[" + pick("ia[i] & 255", "i") + "]";
                    default -> element(type, "a b");
                };
            }
            String a = expression(type, depth - 1), b = expression(type, random.nextInt(depth));
            String box = type.equals("long") ? "Long" : "Integer", count = pick("1", "3", "7", "8", "15", "31", "33", "k");
            return "(" + switch (random.nextInt(isFloat(type) ? 9 : 16)) {
                case 0, 1, 2 -> a + pick(" + ", " - ", " * ") + b;
                case 3 -> test() + " ? " + a + " : " + b;
                case 4 -> "Math." + pick("min(", "max(") + a + ", " + b + ")";
                case 5 -> pick("Math.abs(", "-(") + a + ")";
                case 6 -> "(" + type + ") " + expression(type(), depth - 1);
                case 7 -> a + (isFloat(type) ? " / " + b : pick(" / ", " % ") + pick("2", "3", "7", "-10", "16", "255"));
                case 8 -> !isFloat(type) ? a + " * " + constant(type)
                    : "(" + type + ") Math." + pick("sqrt(", "floor(", "ceil(", "rint(", "fma(" + b + ", " + a + ", ") + a + ")";
                case 9, 10 -> a + pick(" & ", " | ", " ^ ") + b;
                case 11, 12 -> a + pick(" << ", " >> ", " >>> ") + count;
                case 13, 14 -> a + pick(" & 0xff", " & 0xffff");
                default -> box + pick(".bitCount(" + a, ".numberOfLeadingZeros(" + a, ".numberOfTrailingZeros(" + a,
                    ".reverseBytes(" + a, ".rotateLeft(" + a + ", " + count) + ")";
            } + ")";
        }

        private String store(String type, String target) {
            return target + " = (" + type + ") " + expression(type, random.nextInt(4)) + ";";
        }

        private String statement() {
            String type = type(), value = expression(type, random.nextInt(3)), target = element(type, "c");
            String sum = isFloat(type) ? type.charAt(0) + "r" : type.equals("long") ? "lr" : pick("ir", "ir", "lr");
            return switch (random.nextInt(14)) {
                case 0 -> "if (" + test() + ") " + store(type, target);
                case 1 -> "if (" + test() + ") " + store(type, target) + " else " + store(type, target);
                case 2 -> "if (" + test() + ") " + pick("ir++;", sum + " += " + value + ";");
                case 3, 4 -> sum + (isFloat(type) ? pick(" += ", " -= ") : pick(" += ", " += ", " -= ", " ^= ", " |= ", " &= ")) + value + ";";
                case 5 -> sum + " = Math." + pick("min(", "max(") + sum + ", " + value + ");";
                case 6 -> isFloat(type) ? store(type, target) : sum + " = " + sum + pick(" * 31 + ", " * -3 - ") + value + ";";
                case 7 -> "if (" + element(type, "a") + " == (" + type + ") " + type.charAt(0) + "b[k + 40]) break;";
                case 8 -> store(type, type.charAt(0) + "c[2 * i]") + store(type, type.charAt(0) + "c[2 * i + 1]");
                case 9 -> "{ " + type + " t = " + element(type, "a") + "; for (int m = " + pick("0; m < 3; m++", "7; m >= 1; m -= 2")
                    + ") t += t * m - " + value + "; " + target + " = t; }";
                default -> store(type, target);
            };
        }

        String method(int seed) {
            StringBuilder text = new StringBuilder("public static long loop" + seed + "(Loops s) {\n");
            for (String type : TYPES) text.append("%s[] Xa = s.Xa, Xb = s.Xb, Xc = s.Xc;\n".replace('X', type.charAt(0)).formatted(type));
            text.append("int from = s.from, to = s.to, k = s.k, j = k, ir = k; long lr = k; float fr = k; double dr = k;\n");
            String up = "int i = from; i < to; i++";
            text.append("for (").append(pick(up, up, up, up, "int i = from; i <= to; i++", "int i = to; i > from; i--", "int i = from; i < to; i += 2"));
            text.append(", j += 3) {\n");
            for (int count = random.nextInt(12) == 0 ? 5 : 1 + random.nextInt(3) / 2; count > 0; count--) text.append(statement()).append('\n');
            return text + "}\nreturn ((j * 31L + ir) * 31 + lr) * 31 + Float.floatToIntBits(fr) + Double.doubleToLongBits(dr);\n}";
        }
    }
}
