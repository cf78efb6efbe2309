import java.util.Arrays;

/** Code in which the optimizer keeps values in registers, and which then meets what it did not expect. */
final class Scalars {
    static Object escaped;

    static Types.Point[] points(int length, int seed) {
        Types.Point[] points = new Types.Point[length];
        for (int i = 0; i < length; i++) points[i] = new Types.Point(i * seed - 1_000_000_007, seed - i * 77_777_777);
        if (Checks.isLate(seed) && length > 0) points[seed % length] = null;
        return points;
    }

    static Types.Point total(Types.Point start, Types.Point[] points) {
        for (Types.Point point : points) start = start.plus(point);
        return start;
    }

    static int largest(Types.Point[] points, int surprise) {
        Types.Point best = null;
        for (int i = 0; i < points.length; i++) {
            if (i == surprise) escaped = best;
            if (points[i] != null && (best == null || points[i].y() > best.y())) best = points[i];
        }
        return best == null ? -1 : best.x();
    }

    static int products(Types.Point[] points) {
        int sum = 0;
        for (Types.Point point : points) sum += point.x() * point.y();
        return sum;
    }

    static void move(Types.Point[] from, Types.Point[] to, int step) {
        for (int i = 0; i < to.length; i++) to[i] = new Types.Point(from[i].y() + step, from[i].x() - 1);
    }

    static void mix(Types.Sample[] all) {
        for (int i = 0; i < all.length; i++) all[i] = new Types.Sample(all[i].right(), (short) (all[i].left() + 30_001));
    }

        @vela.ValueClass record Color(byte red, byte green, byte blue, byte alpha) {}

    /** Each field has arithmetic of its own, and none may carry into its neighbor. */
    static void blend(Color[] under, Color[] over, int level) {
        for (int i = 0; i < under.length; i++) {
            Color a = under[i], b = over[i];
            under[i] = new Color((byte) (a.red() + b.blue()), (byte) (level - a.green()), (byte) (b.alpha() ^ a.blue() + 200), (byte) -1);
        }
    }

static void rotate(Types.Complex[] from, Types.Complex[] to, int offset) {
        Types.Complex turn = new Types.Complex(0.6, 0.8);
        for (int i = 0; i < to.length - offset; i++) to[i + offset] = from[i].times(turn);
    }

    static void scale(Types.Vec[] all, float factor) {
        for (int i = 0; i < all.length; i++) all[i] = new Types.Vec(all[i].z() * factor, all[i].x() + 1, all[i].y());
    }

    static int present(Object[] items) {
        int count = 0;
        for (Object item : items) if (item != null) count++;
        return count;
    }

    /** Recursive, so that some of its calls are not inlined. */
    static Types.Complex power(Types.Complex base, int exponent) {
        if (exponent == 0) return new Types.Complex(1, 0);
        if (exponent == 77) return null;
        Types.Complex half = power(base.times(base), exponent / 2);
        return exponent % 2 == 0 ? half : half.times(base);
    }

    static Types.Entry gather(Types.Entry entry, Types.Line line, int depth) {
        if (depth == 0) return entry;
        if (depth == 9) escaped = line;
        if (depth == 10) throw new IllegalStateException();
        Types.Entry next = new Types.Entry(entry.key(), (byte) (entry.kind() + 99), entry.count() + line.from().x(), new int[depth]);
        return gather(gather(next, new Types.Line(line.to(), line.from(), line.label()), depth - 1), line, depth / 3);
    }

    static Types.Point forever(Types.Point point, int depth) {
        return depth == 0 ? point : forever(point.plus(point), depth - 1).plus(point);
    }

    static void run() {
        Checks.rounds("accumulate", n -> total(Checks.isLate(n + 1) ? null : new Types.Point(n, 0), points(n % 30, n)));
        Checks.rounds("maybe null", n -> largest(points(20, n), Checks.isLate(n) ? n % 2 * 5 : -1) + " " + escaped);
        Checks.rounds("reduce", n -> products(points(60 + n % 40, n)));
        Checks.rounds("update", n -> {
            Types.Point[] from = points(60 + n % 40, n), to = n % 2 == 0 ? from : new Types.Point[from.length];
            return Checks.outcome(() -> { move(from, to, n); return 0; }) + Arrays.hashCode(to);
        });
        Checks.rounds("narrow", n -> {
            Types.Sample[] all = new Types.Sample[60 + n % 40];
            for (int i = 0; i < all.length; i++) all[i] = new Types.Sample((short) (i * n * 999), (short) -i);
            mix(all);
            return Arrays.hashCode(all);
        });
                Checks.rounds("packed", n -> {
            Color[] under = new Color[60 + n % 40], over = under.clone();
            for (int i = 0; i < under.length; i++) under[i] = over[over.length - 1 - i] = new Color((byte) (i * n), (byte) -i, (byte) (i * 37), (byte) n);
            blend(under, over, n * 1001);
            return Arrays.hashCode(under);
        });
Checks.rounds("several cells", n -> {
            Types.Complex[] from = new Types.Complex[60 + n % 40], to = n % 2 == 0 ? from : from.clone();
            Types.Vec[] all = new Types.Vec[from.length];
            for (int i = 0; i < from.length; i++) from[i] = new Types.Complex(i, n);
            for (int i = 0; i < all.length; i++) all[i] = new Types.Vec(i, n, -i);
            if (Checks.isLate(n)) from[n % 60] = null;
            scale(all, n);
            return Checks.outcome(() -> { rotate(from, to, n % 5); return 0; }) + Arrays.hashCode(to) + " " + Arrays.hashCode(all);
        });
        Checks.rounds("several layouts", n -> present(points(50, n)) + " " + present(new String[] {"a", null, "b"}) + " "
            + present(Storage.arrayOf(Checks.isLate(n) ? n % 14 : 3, 9)));
        Checks.rounds("calls", n -> power(Checks.isLate(n + 1) ? null : new Types.Complex(0.6, 0.8), Checks.isLate(n) ? 77 + n % 2 * 78 : 256 + n % 32));
        Checks.rounds("calls with references", n -> {
            Types.Line line = new Types.Line(new Types.Point(n, 1), new Types.Point(2, n), new Types.Name("l"));
            Types.Entry entry = gather(new Types.Entry("e", (byte) 0, 0, null), line, Checks.isLate(n) ? 9 + n % 2 : 5);
            return entry.key() + entry.kind() + " " + entry.count() + " " + ((int[]) entry.extra()).length + escaped;
        });
        Checks.rounds("deep calls", n -> forever(new Types.Point(n, 1), n == Checks.ROUNDS - 2 ? -1 : 20));
    }
}
