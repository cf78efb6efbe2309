import java.util.Random;

/** Prints the source of seeded random loops, {@code COUNT} from {@code FIRST}, for {@link Loops} to run. */
public final class LoopWriter {
    private static final String[] TYPES = {"byte", "short", "char", "int", "long", "float", "double"};

    /** Ways to write a loop over {@code i}, whose body goes in place of {@code @}. */
    private static final String[] FORMS = {
        "for (int i = from; i <= to; i++) {@}",
        "for (int i = to; i > from; i--) {@}",
        "for (int i = from; i < to; i += 2) {@}",
        "for (int i = from; i != to; i++) {@}",
        "for (int i = to; --i >= from; ) {@}",
        "for (int i = from, end = to + from; i < end; i++, end--) {@}",
        "int i = from; do {@} while (++i < to);",
        "int i = from - 1, n = to - from; while (n-- > 0) { i++; @}",
        "int i = from; while (true) { if (i >= to) break; @ i++; }",
        "for (long n = from; n < to; n++) { int i = (int) n; @}",
        "for (long n = to; n > from; n--) { int i = (int) n; @}",
        "for (int n = intBias + from; n < intBias + to; n++) { int i = n - intBias; @}",
        "for (int n = intBias + from; n <= intBias + to; n += 2) { int i = n - intBias; if (i > to + 30) break; @}",
        "for (int n = ~intBias - from; n >= ~intBias - to; n--) { int i = ~intBias - n; if (i > to + 30) break; @}",
        "for (int n = intBias + from; n > 0; n++) { int i = n - intBias; @}",
        "for (long n = longBias + from; n < longBias + to; n++) { int i = (int) (n - longBias); @}",
        "for (long n = longBias + from; n > 0; n++) { int i = (int) (n - longBias); @}",
    };

    private final Random random;
    /** Most loops keep to one type, so that narrow lanes get their turn. */
    private final String main;
    private final boolean mixes, wanders, buffers;
    private int names;

    public static void main(String[] args) {
        int first = Integer.parseInt(args[0]), end = first + Integer.parseInt(args[1]);
        StringBuilder text = new StringBuilder();
        for (int seed = first; seed < end; seed++) {
            if (seed == first || seed % 100 == 0) text.append("final class LoopCases" + seed / 100 + " {\n");
            text.append(new LoopWriter(seed).method(seed));
            if (seed == end - 1 || seed % 100 == 99) text.append("}\n");
        }
        System.out.print(text);
    }

    private LoopWriter(int seed) {
        random = new Random(seed * 0x9e3779b97f4a7c15L);
        main = pick(TYPES);
        mixes = oneIn(3);
        wanders = oneIn(3);
        buffers = oneIn(12);
    }

    private boolean oneIn(int chances) {
        return random.nextInt(chances) == 0;
    }

    private String pick(String... choices) {
        return choices[random.nextInt(choices.length)];
    }

    private String type() {
        return mixes && oneIn(2) ? pick(TYPES) : main;
    }

    private static boolean isFloat(String type) {
        return type.equals("float") || type.equals("double");
    }

    private String index() {
        if (!wanders) return "i";
        return pick("i", "i", "i", "i + 1", "i - 1", "i - 2", "i - 9", "i + k", "2 * i", "3 * i + 1", "to - i", "from", "j + 9");
    }

    private String element(String type, String arrays) {
        return type.charAt(0) + pick(arrays.split(" ")) + "[" + index() + "]";
    }

    /** The start of a call that gets or puts, absolutely or at the buffer's position. */
    private String access(String call, String type, String before) {
        int size = switch (type) {
            case "byte" -> 1;
            case "short", "char" -> 2;
            case "int", "float" -> 4;
            default -> 8;
        };
        String name = size == 1 ? "" : Character.toUpperCase(type.charAt(0)) + type.substring(1);
        return call + name + "(" + (oneIn(4) ? "" : size + " * (" + index() + ")" + pick("", "", " + 1") + before);
    }

    private String constant(String type) {
        if (isFloat(type)) return "(" + type + ") " + pick("0.0", "-0.0", "0.3", "-7", "100");
        return pick("0", "1", "3", "7", "-33", "10", "31", "77", "255", "256", "-8", type.equals("long") ? "0x123456789abL" : "65535");
    }

    private String test() {
        String type = type();
        String test = expression(type, random.nextInt(2)) + pick(" < ", " <= ", " > ", " >= ", " == ", " != ") + expression(type, 0);
        return oneIn(6) ? "(" + test + pick(" && ", " || ") + test() + ")" : test;
    }

    private String leaf(String type) {
        return switch (random.nextInt(16)) {
            case 0, 1, 2 -> constant(type);
            case 3 -> "(" + type + ") " + pick("k", "i", "j");
            case 4 -> type.charAt(0) + "b[" + pick("ia[i] & 255", "ba[i] & 15", "ba[i] >> 2 & 63", "ia[i] >>> 21", "i") + "]";
            default -> buffers && oneIn(2) ? access("in.get", type, "") + ")" : element(type, "a b");
        };
    }

    private String expression(String type, int depth) {
        if (depth == 0) return leaf(type);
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

    private String store(String type, String target, String value) {
        // The bits of a NaN may depend on the order of operands, so only integers go to buffers.
        if (buffers && !isFloat(type) && oneIn(2)) return access("out.put", type, ", ") + "(" + type + ") (" + value + "));";
        return target + " = (" + type + ") (" + value + ");";
    }

    private String store(String type, String target) {
        return store(type, target, expression(type, random.nextInt(4)));
    }

    /** A long chain, many of whose links are used again at its end, as are the tests if there are any. */
    private String chain(String type, String target) {
        String name = "t" + names++ + "_", wide = isFloat(type) || type.equals("long") ? type : "int", end = "";
        int links = 4 + random.nextInt(oneIn(4) ? 44 : 16), testsEvery = oneIn(4) ? 2 : links + 1;
        StringBuilder text = new StringBuilder(wide + " " + name + "0 = " + element(type, "a") + (isFloat(type) ? " / 256;" : ";"));
        for (int link = 1; link <= links; link++) {
            String last = name + (link - 1), other = oneIn(5) ? leaf(type) : name + random.nextInt(1 + link / 4);
            String next = isFloat(type) && oneIn(2) ? "Math.fma(" + last + ", " + name + "0, " + other + ")"
                : last + pick(" + ", " - ", " * ", isFloat(type) ? " + " : " ^ ") + other;
            if (link % testsEvery == 0) {
                String test = last + " > " + name + random.nextInt(link);
                next = test + " ? " + next + " : " + other;
                end = " + (" + test + " ? " + name + link + " : " + name + "0)" + end;
            } else if (oneIn(links > 30 ? 1 : 3)) {
                end = " - " + name + link + end;
            }
            text.append(" " + wide + " " + name + link + " = " + next + ";");
        }
        String result = name + links + end;
        return text + (oneIn(4) ? " " + sum(type) + " += " + result + ";" + store(type, target, sum(type)) : store(type, target, result));
    }

    private String sum(String type) {
        return isFloat(type) ? type.charAt(0) + "r" : type.equals("long") ? "lr" : pick("ir", "ir", "lr");
    }

    private String statement() {
        String type = type(), value = expression(type, random.nextInt(3)), target = element(type, "c");
        String sum = sum(type), array = type.charAt(0) + "c", previous = type.charAt(0) + "p", cast = " = (" + type + ") ";
        String seldom = element(type, "a") + " == (" + type + ") " + type.charAt(0) + "b[k + 40]";
        return switch (random.nextInt(26)) {
            case 0, 1 -> "if (" + test() + ") " + store(type, target);
            case 2 -> "if (" + test() + ") " + store(type, target) + " else " + store(type, target);
            case 3 -> "if (" + test() + ") " + pick("ir++;", sum + " += " + value + ";");
            case 4, 5 -> sum + (isFloat(type) ? pick(" += ", " -= ") : pick(" += ", " += ", " -= ", " ^= ", " |= ", " &= ")) + value + ";";
            case 6 -> sum + " = Math." + pick("min(", "max(") + sum + ", " + value + ");";
            case 7 -> isFloat(type) ? store(type, target) : sum + " = " + sum + pick(" * 31 + ", " * -3 - ") + value + ";";
            case 8 -> "if (" + seldom + ") " + pick("break;", "return i;", "throw new Error(\"at \" + i);");
            case 9 -> store(type, array + "[2 * i]") + store(type, array + "[2 * i + 1]");
            case 10 -> "{ " + type + " t = " + element(type, "a") + "; for (int m = " + pick("0; m < 3; m++", "7; m >= 1; m -= 2")
                + ") t += t * m - " + value + "; " + target + " = t; }";
            case 11 -> store(type, target, value + " - " + previous) + previous + cast + expression(type, random.nextInt(2)) + ";";
            case 12 -> sum + pick(" += ", " -= ", " *= ") + value + ";" + pick("", "", "if (" + test() + ") ") + store(type, target, sum);
            case 13 -> store(type, array + "[i]", array + pick("[i - 1]", "[i - 1]", "[i + 1]") + " + " + value);
            case 14 -> "{ " + type + " t" + cast + "(" + previous + " + " + value + "); " + previous + cast + sum + "; " + sum + " = t; }";
            case 15 -> "{ " + type + " t" + cast + value + "; if (t > " + previous + ") { " + previous + " = t; ir = i; } }";
            case 16 -> "if (" + pick(seldom, "ia[i] == 65535") + ") " + pick("s.call(i);", store(type, target), "k++;");
            case 17 -> pick("s.total += " + value + ";", store(type, array + "[s.position++]"), "s.position = i;");
            case 18 -> "if (i > from + 2) " + store(type, target, type.charAt(0) + "a[i - from - 3]");
            case 19, 20, 21 -> chain(type, target);
            default -> store(type, target);
        };
    }

    private String method(int seed) {
        String body = "", used = buffers ? "u" : "", locals = "", result = "(j * 31L + ir) * 31 + lr";
        for (int count = oneIn(14) ? 6 : 1 + random.nextInt(3) / 2; count > 0; count--) body += "\n" + statement();
        for (String type : TYPES) {
            char letter = type.charAt(0);
            if (body.contains(letter + "a[") || body.contains(letter + "b[") || body.contains(letter + "c[")) {
                locals += (type + "[] Xa = s.Xa, Xb = s.Xb, Xc = s.Xc; ").replace('X', letter);
                used += letter;
            }
            if (body.contains(" " + letter + "p")) {
                locals += type + " " + letter + "p = (" + type + ") k; ";
                result = "(" + result + ") * 31 + " + (isFloat(type) ? "Double.hashCode(" + letter + "p)" : letter + "p");
            }
        }
        String form = oneIn(2) ? "for (int i = from; i < to; i++) {@}" : pick(FORMS);
        return "public static final String used" + seed + " = \"" + used + "\";\n"
            + "public static long loop" + seed + "(Loops s) {\n"
            + "int from = s.from, to = s.to, k = s.k, j = k, ir = k; long lr = k; float fr = k; double dr = k;\n"
            + (form.contains("Bias") ? "int intBias = s.intBias; long longBias = s.longBias;\n" : "")
            + (buffers ? "java.nio.ByteBuffer in = s.in, out = s.out;\n" : "")
            + locals + form.replace("@", body + "\nj += 3;")
            + "\nreturn (" + result + ") * 31 + Float.hashCode(fr) + Double.hashCode(dr);\n}\n";
    }
}
