import java.util.*;
import java.util.function.LongSupplier;

/** Allocation-heavy workloads. Prints the seconds that the one named by the argument took. */
public class Allocation {
    record Tree(Tree left, Tree right) {
        static Tree of(int depth) {
            return depth == 0 ? new Tree(null, null) : new Tree(of(depth - 1), of(depth - 1));
        }

        int size() {
            return left == null ? 1 : 1 + left.size() + right.size();
        }
    }

    /** Nearly everything dies at once. */
    static long churn() {
        Object[] recent = new Object[256];
        for (int i = 0; i < 300_000_000; i++) recent[i & 255] = new int[i & 7];
        return recent.length;
    }

    /** Trees of many lifetimes beside one that stays. */
    static long trees() {
        Tree kept = Tree.of(20);
        long total = 0;
        for (int depth = 4; depth <= 20; depth += 4) {
            for (int i = 0; i < 1 << (24 - depth); i++) total += Tree.of(depth).size();
        }
        return total + kept.size();
    }

    /** A large old map whose entries are replaced at random. */
    static long cache() {
        Map<Integer, long[]> map = new HashMap<>();
        SplittableRandom random = new SplittableRandom(1);
        for (int i = 0; i < 15_000_000; i++) map.put(random.nextInt(1_000_000), new long[4 + (i & 7)]);
        return map.size();
    }

    /** Short-lived arrays of up to 4 MB. */
    static long buffers() {
        long total = 0;
        for (int i = 0; i < 20_000; i++) {
            byte[] buffer = new byte[1 << (12 + i % 11)];
            total += Arrays.hashCode(Arrays.copyOf(buffer, 16));
        }
        return total;
    }

    /** Live data that only grows. */
    static long growth() {
        List<String> all = new ArrayList<>();
        for (int i = 0; i < 15_000_000; i++) all.add(Integer.toString(i));
        return all.size();
    }

    public static void main(String[] args) {
        Map<String, LongSupplier> workloads = Map.of("churn", Allocation::churn, "trees", Allocation::trees,
                "cache", Allocation::cache, "buffers", Allocation::buffers, "growth", Allocation::growth);
        long start = System.nanoTime(), result = workloads.get(args[0]).getAsLong();
        System.out.printf("%s: %.2f s (result %d)%n", args[0], (System.nanoTime() - start) / 1e9, result);
    }
}
