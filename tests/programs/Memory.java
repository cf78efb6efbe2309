import java.lang.ref.*;
import java.util.*;
import java.util.concurrent.*;

/** Works the collector from several threads, and checks java.lang.ref and recovery from a full heap. */
public class Memory {
    record Tree(Tree left, Tree right, int[] payload) {
        static Tree of(int depth, int seed) {
            return depth == 0 ? null : new Tree(of(depth - 1, seed * 2), of(depth - 1, seed + 1), new int[] {seed});
        }

        long sum() {
            return payload[0] + (left == null ? 0 : left.sum() * 3 + right.sum());
        }
    }

    static final CountDownLatch finalized = new CountDownLatch(1);

    static long churn(int seed) {
        Random random = new Random(seed);
        Tree[] kept = new Tree[40_000];
        Map<Object, Integer> hashes = new IdentityHashMap<>();
        for (int i = 0; i < 3000; i++) {
            Tree tree = Tree.of(1 + random.nextInt(6), i);
            synchronized (tree) {
                kept[random.nextInt(kept.length)] = tree;
                if (i % 50 == 0) hashes.put(tree, System.identityHashCode(tree));
                if (i % 500 == 0) kept = kept.clone();
                System.arraycopy(kept, i, kept, i + 3, 100);
            }
        }
        hashes.forEach((key, hash) -> {
            if (System.identityHashCode(key) != hash) throw new AssertionError("a hash changed");
        });
        return Arrays.stream(kept).filter(Objects::nonNull).mapToLong(Tree::sum).sum();
    }

    static void references() throws Exception {
        ReferenceQueue<Object> queue = new ReferenceQueue<>();
        Object held = new Object();
        Reference<?> alive = new WeakReference<>(held, queue), weak = new WeakReference<>(new Object(), queue);
        Reference<?> phantom = new PhantomReference<>(new Object(), queue), soft = new SoftReference<>(new byte[1 << 20]);
        new Object() {
            @Override
            @SuppressWarnings({"deprecation", "removal"})
            protected void finalize() {
                finalized.countDown();
            }
        };
        System.gc();
        System.out.println(Set.of(queue.remove(), queue.remove()).equals(Set.of(weak, phantom)));
        System.out.println((alive.get() == held) + " " + weak.get() + " " + soft.refersTo(null));
        finalized.await();
        try {
            List<long[]> hoard = new LinkedList<>();
            while (true) hoard.add(new long[5000]);
        } catch (OutOfMemoryError e) {
            System.out.println("full, soft cleared: " + soft.refersTo(null));
        }
    }

    public static void main(String[] args) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(3);
        List<Callable<Long>> tasks = List.of(() -> churn(1), () -> churn(2), () -> churn(3));
        for (Future<Long> result : pool.invokeAll(tasks)) System.out.println(result.get());
        pool.shutdown();
        if (args.length == 0) references();
    }
}
