import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;

/**
 * How collection scales with what is alive. It keeps the first argument's megabytes, replaces the second's at random, and
 * prints how long {@code System.gc()} then takes; {@code -Xlog:gc} shows each pause. With a third argument it goes on to
 * fill the heap, and prints how long that took to fail.
 */
public class LiveData {
    record Entry(long key, byte[] payload) {}

    static final int ENTRY_BYTES = 256, ROW = 4096, ROWS_PER_MEGABYTE = (1 << 20) / ENTRY_BYTES / ROW;

    static Entry entry(long key) {
        return new Entry(key, new byte[ENTRY_BYTES - 44]);
    }

    static double millisSince(long start) {
        return (System.nanoTime() - start) / 1e6;
    }

    public static void main(String[] args) {
        Entry[][] table = new Entry[Integer.parseInt(args[0]) * ROWS_PER_MEGABYTE][ROW];
        for (Entry[] row : table) for (int i = 0; i < ROW; i++) row[i] = entry(i);
        SplittableRandom random = new SplittableRandom(1);
        for (long left = (Long.parseLong(args[1]) << 20) / ENTRY_BYTES; left > 0; left--) {
            table[random.nextInt(table.length)][random.nextInt(ROW)] = entry(left);
        }
        for (int i = 0; i < 3; i++) {
            long start = System.nanoTime();
            System.gc();
            System.out.printf("System.gc() took %.1f ms%n", millisSince(start));
        }
        if (args.length > 2) {
            List<Entry> hoard = new ArrayList<>();
            long start = System.nanoTime();
            try {
                while (true) hoard.add(entry(0));
            } catch (OutOfMemoryError e) {
                int held = hoard.size();
                hoard = null;
                System.out.printf("%d MB more filled the heap in %.0f ms%n", held / ((1 << 20) / ENTRY_BYTES), millisSince(start));
            }
        }
        System.out.println(table.length * ROW + " entries are alive");
    }
}
