import java.lang.management.ManagementFactory;

/** How many bytes flat storage takes, and how many compiled code allocates. Run it with -Xbatch. */
public final class Footprint {
    static final com.sun.management.ThreadMXBean THREADS = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    static Object kept;
    static long sink;

    static final class Body {
        Types.Point at = new Types.Point(0, 0);
        Types.Complex spin = new Types.Complex(1, 0);
    }

    static long allocated(Runnable work) {
        long before = THREADS.getCurrentThreadAllocatedBytes();
        work.run();
        return THREADS.getCurrentThreadAllocatedBytes() - before;
    }

    static void size(String name, int count, Runnable make) {
        System.out.printf(java.util.Locale.ROOT, "%s: %.2f bytes each%n", name, allocated(make) / (double) count);
    }

    /** What a thousand runs allocate, once there have been enough to compile them. */
    static void steady(String name, Runnable work) {
        Runnable thousand = () -> { for (int i = 0; i < 1000; i++) work.run(); };
        for (int i = 0; i < 12; i++) allocated(thousand);
        System.out.println(name + ": " + allocated(thousand) + " bytes");
    }

    public static void main(String[] arguments) {
        int count = Integer.getInteger("count", 10_000_000);
        kept = Types.samples(0);
        size("pairs of doubles", count, () -> kept = new Types.Complex[count]);
        size("pairs of ints", count, () -> kept = new Types.Point[count]);

        Types.Point[] points = Scalars.points(100, 1), sparse = points.clone();
        Types.Complex[] numbers = new Types.Complex[100];
        Types.Entry[] entries = new Types.Entry[100];
        Types.Line line = new Types.Line(points[1], points[2], null);
        Types.Line[] lines = {new Types.Line(points[1], points[2], null), line};
        Body body = new Body();
        sparse[50] = null;
        java.util.Arrays.fill(numbers, new Types.Complex(1, 0));
        java.util.Arrays.fill(entries, new Types.Entry("key", (byte) 0, 0, null));
        steady("update", () -> Scalars.move(points, points, 1));
        steady("update of several cells", () -> Scalars.rotate(numbers, numbers, 0));
        steady("update with references", () -> {
            for (int i = 0; i < entries.length; i++) entries[i] = new Types.Entry(entries[i].key(), (byte) 1, entries[i].count() + 1, numbers);
        });
        steady("fields", () -> {
            body.at = body.at.plus(line.from());
            body.spin = body.spin.times(numbers[3]);
        });
        steady("accumulate", () -> points[0] = Scalars.total(points[0], points));
        steady("maybe null", () -> sink += Scalars.largest(sparse, -1));
        steady("several layouts", () -> sink += Scalars.present(sparse) + Scalars.present(numbers) + Scalars.present(arguments));
        steady("calls", () -> numbers[0] = Scalars.power(numbers[1], 1000));
        steady("a record's methods", () -> sink += lines[0].hashCode() + (lines[0].equals(lines[1]) ? 1 : 0));
        steady("comparison", () -> sink += points[1] == points[2] ? 1 : 0);
    }
}
