import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * Threads move objects between slots in every way that has a barrier, and check the heap against a model of numbers.
 * An item is in one slot at a time, so a collector that misses one move loses it. Arguments: a seed, and steps.
 */
public class Graphs {
    static final int THREADS = 3, HOLDERS = 150, ROW = 24, SLOTS = ROW + 2, COUNTERS = 64;

    static final class Item {
        final long id;
        final long[] payload;
        int uses;

        Item(long id) {
            this.id = id;
            payload = new long[(int) (id & 31) + 1];
            payload[payload.length - 1] = ~id;
        }

        void check(long expected, int expectedUses) {
            if (id != expected || payload[payload.length - 1] != ~id || uses != expectedUses) {
                throw new AssertionError("item " + id + " with " + uses + " uses is not " + expected + " with " + expectedUses);
            }
        }
    }

    static final class Holder implements Cloneable {
        static final VarHandle ATOMIC;

        static {
            try {
                ATOMIC = MethodHandles.lookup().findVarHandle(Holder.class, "atomic", Item.class);
            } catch (ReflectiveOperationException e) {
                throw new AssertionError(e);
            }
        }

        Item plain;
        volatile Item atomic;
        Item[] row = new Item[ROW];

        Item swap(int slot, Item item) {
            Item old = get(slot);
            if (slot < ROW) {
                row[slot] = item;
            } else if (slot == ROW) {
                plain = item;
            } else if (old != null && (old.id & 1) == 0) {
                return (Item) ATOMIC.getAndSet(this, item);
            } else if (!ATOMIC.compareAndSet(this, old, item)) {
                throw new AssertionError("an object is not itself");
            }
            return old;
        }

        Item get(int slot) {
            return slot < ROW ? row[slot] : slot == ROW ? plain : atomic;
        }

        Holder copy() {
            try {
                return (Holder) clone();
            } catch (CloneNotSupportedException e) {
                throw new AssertionError(e);
            }
        }
    }

    record Link(Link next, Object cargo) {}

    /** All threads lock and count in these, so two copies of one would lose a count. */
    static final Item[] counters = new Item[COUNTERS];
    /** Items pass from thread to thread here. */
    static final AtomicReferenceArray<Item> market = new AtomicReferenceArray<>(32);

    static final class Worker extends Thread {
        final SplittableRandom random;
        final int steps;
        /** The holders lie at the end of a long list, so that a marker comes to them late. */
        Link list;
        final long[][] ids = new long[HOLDERS][SLOTS];
        final int[][] uses = new int[HOLDERS][SLOTS];
        final List<WeakReference<Item>> dropped = new ArrayList<>();
        long counted, digest;

        Worker(long seed, int steps) {
            this.random = new SplittableRandom(seed);
            this.steps = steps;
            Holder[] holders = new Holder[HOLDERS];
            for (int h = 0; h < HOLDERS; h++) {
                holders[h] = new Holder();
                for (int slot = 0; slot < SLOTS; slot++) put(holders, h, slot, new Item(random.nextLong()));
            }
            list = new Link(null, holders);
            for (int i = 0; i < 10_000; i++) list = new Link(list, null);
        }

        Holder[] holders() {
            Link link = list;
            while (link.next != null) link = link.next;
            return (Holder[]) link.cargo;
        }

        Item put(Holder[] holders, int h, int slot, Item item) {
            Item old = holders[h].swap(slot, item);
            if (old != null) old.check(ids[h][slot], uses[h][slot]);
            ids[h][slot] = item == null ? 0 : item.id;
            uses[h][slot] = item == null ? 0 : item.uses;
            return old;
        }

        @Override
        public void run() {
            for (int done = 0; done < steps; done += 500) {
                Holder[] holders = holders();
                for (int i = 0; i < 500; i++) step(holders);
            }
            Holder[] holders = holders();
            for (int h = 0; h < HOLDERS; h++) {
                for (int slot = 0; slot < SLOTS; slot++) holders[h].get(slot).check(ids[h][slot], uses[h][slot]);
            }
        }

        void step(Holder[] holders) {
            int h = random.nextInt(HOLDERS), slot = random.nextInt(SLOTS), other = random.nextInt(HOLDERS);
            int choice = random.nextInt(16);
            long id = random.nextLong();
            digest = digest * 31 + choice;
            switch (choice) {
                case 0, 1, 2 -> put(holders, h, slot, new Item(id));
                case 3, 4 -> {
                    int to = (int) (id >>> 40) % SLOTS;
                    if (other != h) put(holders, h, slot, put(holders, other, to, put(holders, h, slot, null)));
                }
                case 5 -> {
                    holders[h].get(slot).uses++;
                    uses[h][slot]++;
                }
                case 6 -> {
                    Holder old = holders[h];
                    holders[h] = old.copy();
                    old.plain = old.atomic = null;
                }
                case 7 -> {
                    Item[] old = holders[h].row;
                    holders[h].row = (id & 1) == 0 ? old.clone() : Arrays.copyOf(old, ROW);
                    for (int i = 0; i < old.length; i++) old[i] = null;
                }
                case 8 -> {
                    Item[] saved = holders[h].row.clone();
                    System.arraycopy(holders[other].row, 0, holders[h].row, 0, ROW);
                    System.arraycopy(saved, 0, holders[other].row, 0, ROW);
                    for (int i = 0; i < ROW; i++) exchange(h, i, other, i);
                }
                case 9 -> {
                    Item[] row = holders[h].row, saved = new Item[ROW];
                    for (int i = 0; i < saved.length; i++) saved[i] = row[i];
                    for (int i = 0; i < row.length; i++) row[i] = saved[row.length - 1 - i];
                    for (int i = 0; i < ROW / 2; i++) exchange(h, i, h, ROW - 1 - i);
                }
                case 10 -> {
                    Item wanted = holders[h].row[slot % ROW];
                    int found = 0;
                    for (Item item : holders[h].row) if (item == wanted) found++;
                    if (found != 1) throw new AssertionError("an item is in its row " + found + " times");
                }
                case 11, 12 -> {
                    // What was dropped a while ago comes back, if it is still there.
                    Item back = dropped.size() > 200 ? dropped.remove(0).get() : null;
                    dropped.add(new WeakReference<>(put(holders, h, slot, back == null ? new Item(id) : back)));
                }
                case 13 -> {
                    Item bought = market.getAndSet(other % market.length(), put(holders, h, slot, null));
                    put(holders, h, slot, bought == null ? new Item(id) : bought);
                }
                default -> {
                    Item counter = counters[other % COUNTERS];
                    synchronized (counter) {
                        counter.uses++;
                    }
                    counted++;
                }
            }
        }

        void exchange(int h, int slot, int other, int otherSlot) {
            long id = ids[h][slot];
            int used = uses[h][slot];
            ids[h][slot] = ids[other][otherSlot];
            uses[h][slot] = uses[other][otherSlot];
            ids[other][otherSlot] = id;
            uses[other][otherSlot] = used;
        }
    }

    public static void main(String[] args) throws InterruptedException {
        long seed = args.length > 0 ? Long.parseLong(args[0]) : 1;
        int steps = args.length > 1 ? Integer.parseInt(args[1]) : 150_000;
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        for (int i = 0; i < COUNTERS; i++) counters[i] = new Item(i);
        List<Worker> workers = new ArrayList<>();
        for (int i = 0; i < THREADS; i++) workers.add(new Worker(seed * THREADS + i, steps));
        for (Worker worker : workers) worker.start();
        long uncounted = 0;
        for (Worker worker : workers) {
            worker.join();
            uncounted += worker.counted;
            System.out.println(worker.digest);
        }
        for (Item counter : counters) uncounted -= counter.uses;
        System.out.println("uncounted " + uncounted);
    }
}
