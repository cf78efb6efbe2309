// Java 21
import java.lang.ref.Reference;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** What compiled code, native code and the collector must keep for each other. It wants a heap of about 64 MB. */
public final class Hazards {
    static native void watch(Object object);
    static native Object watched();
    /** Holds the array in a critical region until {@link #release}, and then stores 7 in it. */
    static native void hold(byte[] array);
    static native boolean isHeld();
    static native void release();

    static volatile boolean isCollecting;
    static volatile Object garbage;

    interface Action { Object run() throws Exception; }

    static void whileCollecting(String name, Action action) throws Exception {
        isCollecting = true;
        Thread collector = new Thread(() -> {
            for (int i = 0; isCollecting; i++) {
                garbage = new byte[200_000];
                if (i % 100 == 0) System.gc();
                LockSupport.parkNanos(20_000);
            }
        });
        collector.start();
        System.out.println(name + " " + action.run());
        isCollecting = false;
        collector.join();
    }

    static final class Link {
        Link next = this;
        double weight = 1;
    }

    /** Polls, barriers and allocations all take their slow paths while many floating-point values are alive. */
    static Object floatsSurvive() {
        Link link = new Link();
        double a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8;
        float p = 1, q = 2, r = 3, s = 4;
        for (int i = 0; i < 600_000; i++) {
            a += link.weight; b -= a; c += b * 1e-9; d -= c; e += d * 1e-9; f -= e; g += f * 1e-9; h -= g;
            p += 0.5f; q -= p; r += q * 1e-9f; s -= r;
            link = link.next.next = new Link();
            if (i % 64 == 0) a += Math.log(i + 1) > 5 ? 1 : 0;
        }
        return Arrays.toString(new double[] {a, b, c, d, e, f, g, h, p, q, r, s});
    }

    static long walk(int round) {
        int[] young = new int[40_000];
        for (int i = 0; i < young.length; i++) young[i] = i ^ round;
        long sum = 0;
        for (int i = 0; i < young.length; i++) {
            sum += young[i];
            if (i % 16_384 == 9) Thread.yield();
        }
        return sum;
    }

    /** The array moves in the middle of the loops over it, also while its thread is a frozen virtual one. */
    static Object arraysMove() throws InterruptedException {
        long[] sums = new long[2];
        Thread virtual = Thread.startVirtualThread(() -> { for (int round = 0; round < 40; round++) sums[0] += walk(round); });
        for (int round = 0; round < 40; round++) sums[1] += walk(round);
        virtual.join();
        return Arrays.toString(sums);
    }

    /** An object that only a weak reference reaches may be taken back while marking goes on, and is then whole. */
    static Object weakObjectsAreWhole() {
        Object[] kept = new Object[64];
        for (int i = 0; i < 20_000; i++) {
            Reference<String[]> weak = new WeakReference<>(new String[] {"java " + i});
            watch(new String[] {"native " + i});
            garbage = new byte[500];
            kept[i % 64] = i % 2 == 0 ? weak.get() : watched();
            if (kept[(i + 1) % 64] instanceof String[] old && !old[0].endsWith(" " + (i - 63))) return old[0];
        }
        return "whole";
    }

    static boolean survivesToFence(boolean collects) {
        Object held = new Object();
        Reference<Object> weak = new WeakReference<>(held);
        for (int i = 0; i < 3; i++) if (collects) System.gc();
        boolean survived = !weak.refersTo(null);
        Reference.reachabilityFence(held);
        return survived;
    }

    record Cell(Integer box, int[] copy, long[] large) {}

    static final int[] SOURCE = {1, 2, 3};
    static final Object LOCK = new Object();
    static Object[] hoard;

    /** Its objects are removed, and must be made when `surprise` is first true. */
    static int rebuilds(int x, boolean surprise) {
        int[] copy = new int[3];
        System.arraycopy(SOURCE, 0, copy, 0, 3);
        Cell cell = new Cell(x, copy.clone(), new long[8]);
        copy[1] = x;
        synchronized (LOCK) {
            synchronized (cell) {
                if (surprise) garbage = cell;
                return cell.copy[1] + copy[1] + (surprise && cell.box == Integer.valueOf(x) ? 100 : 0);
            }
        }
    }

    static int rebuildsWithoutRoom(int x, boolean surprise) {
        long[] first = {x, 1, 2, 3, 4, 5, 6, 7}, second = first.clone();
        synchronized (LOCK) {
            if (surprise) garbage = new Object[] {first, second, new long[100_000]};
            return (int) (first[0] + second[7]);
        }
    }

    static void fillHeap() {
        for (int size = 1 << 16; size > 1; size /= 16) {
            try {
                while (true) {
                    Object[] more = new Object[size];
                    more[0] = hoard;
                    hoard = more;
                }
            } catch (OutOfMemoryError full) {
                // Smaller ones may still fit.
            }
        }
    }

    static void deoptimization() {
        for (int i = 0; i < 20_000; i++) turn += rebuilds(i & 63, false) + rebuildsWithoutRoom(i, false) + (survivesToFence(false) ? 1 : 0);
        System.out.println(turn + " " + rebuilds(5, true) + " " + survivesToFence(true));
        boolean threw = false;
        fillHeap();
        try {
            rebuildsWithoutRoom(1, true);
        } catch (OutOfMemoryError e) {
            threw = true;
        }
        hoard = null;
        System.out.println("without room: " + threw + ", held: " + Thread.holdsLock(LOCK));
    }

    static long turn;

    /** Many heaps' worth of garbage and soft references go by during a critical region. */
    static void criticalRegion() throws InterruptedException {
        byte[] array = new byte[100];
        Thread holder = new Thread(() -> hold(array)), releaser = new Thread(() -> {
            LockSupport.parkNanos(300_000_000);
            release();
        });
        holder.start();
        while (!isHeld()) Thread.yield();
        releaser.start();
        Object[] soft = new Object[300];
        for (int i = 0; i < soft.length; i++) soft[i] = new SoftReference<>(new byte[500_000]);
        holder.join();
        System.out.println("critical " + array[0]);
    }

    static volatile Object left, right;
    static volatile int started, finished;
    static volatile boolean otherSawNull;

    static void await(BooleanSupplier condition) {
        for (int spins = 0; !condition.getAsBoolean(); spins++) if (spins > 200) Thread.yield();
    }

    /** Each thread stores one volatile and loads the other, so at least one of them sees a store. */
    static int dekker(int rounds) throws InterruptedException {
        Thread other = new Thread(() -> {
            for (int i = 1; i <= rounds; i++) {
                int round = i;
                await(() -> started == round);
                left = LOCK;
                otherSawNull = right == null;
                finished = round;
            }
        });
        other.start();
        int both = 0;
        for (int i = 1; i <= rounds; i++) {
            int round = i;
            left = right = null;
            started = round;
            for (int delay = i % 32; delay > 0; delay--) turn += started;
            right = LOCK;
            boolean sawNull = left == null;
            await(() -> finished == round);
            if (sawNull && otherSawNull) both++;
        }
        return both;
    }

    static double tiny = Double.MIN_NORMAL;

    public static void main(String[] args) throws Exception {
        System.loadLibrary("Hazards");
        System.out.println("subnormal " + tiny / 4);
        whileCollecting("floatsSurvive", Hazards::floatsSurvive);
        whileCollecting("arraysMove", Hazards::arraysMove);
        whileCollecting("weakObjects", Hazards::weakObjectsAreWhole);
        deoptimization();
        criticalRegion();
        System.out.println("dekker " + dekker(3000));
    }
}
