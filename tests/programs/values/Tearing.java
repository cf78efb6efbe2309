/** Races writers against readers, and counts the values read that nobody wrote. Give it "atomic" or "loose", and milliseconds. */
public final class Tearing {
    @vela.ValueClass record Pair(int a, int b) {}
    @vela.ValueClass record Wide(long a, long b) {}
    @vela.ValueClass(atomic = false) record Loose(long a, long b) {}

    static final int LENGTH = 203;
    static final Pair[] PAIRS = new Pair[LENGTH], COPIES = new Pair[LENGTH];
    static final Wide[] WIDE = new Wide[LENGTH];
    static final Loose[] LOOSE = new Loose[LENGTH];
    static Holder holder = new Holder();
    static volatile boolean isOver;

    static final class Holder {
        Pair pair = new Pair(0, ~0);
    }

    // In every value that is written, b is the complement of a.
    static void writePairs(Pair[] all, int n) { for (int i = 0; i < all.length; i++) all[i] = new Pair(n + i, ~(n + i)); }
    static void stepPairs(Pair[] all) { for (int i = 0; i < all.length; i++) all[i] = stepped(all[i]); }
    static Pair stepped(Pair pair) { return new Pair(pair.a() + 77_777, pair.b() - 77_777); }
    static void writeWide(Wide[] all, long n) { for (int i = 0; i < all.length; i++) all[i] = new Wide(n, ~n); }
    static void writeLoose(Loose[] all, long n) { for (int i = 0; i < all.length; i++) all[i] = new Loose(n, ~n); }

    static int tornPairs(Pair[] all) {
        int torn = 0;
        for (Pair pair : all) if (pair.a() != ~pair.b()) torn++;
        return torn;
    }

    static int tornWide(Wide[] all) {
        int torn = 0;
        for (Wide wide : all) if (wide.a() != ~wide.b()) torn++;
        return torn;
    }

    static int tornLoose(Loose[] all) {
        int torn = 0;
        for (Loose loose : all) if (loose.a() != ~loose.b()) torn++;
        return torn;
    }

    static void write(boolean isAtomic, int n) {
        if (!isAtomic) {
            writeLoose(LOOSE, n);
            return;
        }
        writePairs(PAIRS, n);
        stepPairs(PAIRS);
        System.arraycopy(PAIRS, 1, COPIES, 0, LENGTH - 1);
        holder.pair = new Pair(n, ~n);
        if (n % 16 == 0) writeWide(WIDE, n);
    }

    static int read(boolean isAtomic) {
        Pair held = holder.pair;
        return isAtomic ? tornPairs(PAIRS) + tornPairs(COPIES) + tornWide(WIDE) + (held.a() == ~held.b() ? 0 : 1) : tornLoose(LOOSE);
    }

    public static void main(String[] arguments) throws InterruptedException {
        boolean isAtomic = arguments[0].equals("atomic");
        writePairs(COPIES, 0);
        write(isAtomic, 0);
        Runnable writer = () -> { for (int n = 0; !isOver; n += 0x1234567) write(isAtomic, n); };
        Thread[] writers = {new Thread(writer), new Thread(writer)};
        for (Thread thread : writers) thread.start();
        long torn = 0;
        for (long end = System.nanoTime() + Long.parseLong(arguments[1]) * 1_000_000; System.nanoTime() < end; ) torn += read(isAtomic);
        isOver = true;
        for (Thread thread : writers) thread.join();
        System.out.println("torn: " + torn);
    }
}
