import com.sun.management.ThreadMXBean;
import java.lang.invoke.*;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.function.*;
import java.util.stream.*;

/** Code whose objects the optimizer removes. With an argument, prints the bytes that each case allocates once it is hot. */
public class Allocations {
    record Key(int x, int y) {}

    static final class Node {
        int value;
        Node next;
    }

    static final class Fixed {
        static final MethodHandle GET, SET;
        final int value;

        static {
            try {
                var field = Fixed.class.getDeclaredField("value");
                field.setAccessible(true);
                GET = MethodHandles.lookup().unreflectGetter(field);
                SET = MethodHandles.lookup().unreflectSetter(field);
            } catch (ReflectiveOperationException e) {
                throw new AssertionError(e);
            }
        }

        Fixed(int value) {
            this.value = value;
        }
    }

    static final List<Key> KEYS = IntStream.range(0, 12).mapToObj(i -> new Key(i, i * i)).collect(Collectors.toList());
    static final Map<Integer, Key> BY_NUMBER = new HashMap<>();
    static final Map<Key, Key> BY_KEY = new HashMap<>();
    static Object kept;

    static long rareEscape(int i) {
        Node outer = new Node();
        outer.next = new Node();
        outer.next.value = i;
        if (i % 64 != 0) return outer.next.value;
        kept = outer;
        outer.next.value++;
        return ((Node) kept).next.value + (kept == outer ? 1 : 0);
    }

    static long cycle(int i) {
        Node a = new Node(), b = new Node();
        a.next = b;
        b.next = a;
        b.value = i;
        if (i == 30_000) kept = a.next.next.next;
        return i == 30_000 ? (((Node) kept).next.next == b ? b.value : -1) : a.next.value;
    }

    static long boxedKey(int i) {
        Key found = BY_NUMBER.get(i % 300 - 150);
        return found == null ? 1 : found.y();
    }

    static long recordKey(int i) {
        return BY_KEY.getOrDefault(new Key(i % 12, i % 12 * (i % 12)), KEYS.get(0)).y();
    }

    /** The last trips deoptimize with boxes from inside and outside the cache. */
    static long boxedSum(int i) {
        Long sum = 0L;
        for (int k = 0; k < (i & 3); k++) sum += 60;
        if (i < 39_990) return sum;
        return sum == Long.valueOf(sum.longValue()) ? 1 : 2;
    }

    static long stream(int i) {
        return KEYS.stream().filter(key -> key.x() != i % 12).map(Key::y).filter(y -> y != 4).mapToLong(y -> y).sum();
    }

    static long otherStream(int i) {
        return KEYS.stream().mapToInt(Key::x).map(x -> x ^ i).filter(x -> x % 3 != 0).sum();
    }

    static long shortCopy(int i) {
        int[] numbers = {i, 2, 3, 4};
        System.arraycopy(numbers, 0, numbers, 1, 3);
        return numbers[1] * 5L + numbers[3] + Arrays.copyOf(numbers, 5)[2];
    }

    static long digits(int i) {
        long number = i % 20 == 19 ? Long.MIN_VALUE : (long) Math.pow(10, i % 20);
        number = (i & 32) == 0 ? number + i % 3 - 1 : i % 3 - 1 - number;
        return (number + "," + (int) number).hashCode();
    }

    static long finalField(int i) {
        Fixed fixed = new Fixed(i);
        try {
            Fixed.SET.invokeExact(fixed, -i);
            return (int) Fixed.GET.invokeExact(fixed);
        } catch (Throwable e) {
            throw new AssertionError(e);
        }
    }

    static final List<ToIntFunction<Key>> MEASURES =
            List.of(Key::x, Key::y, key -> 1, key -> -key.x(), key -> -key.y(), key -> key.x() + key.y());
    static ToIntFunction<Key> measure = MEASURES.get(5);

    static int apply(ToIntFunction<Key> function, int i) {
        return function == null ? -1 : function.applyAsInt(new Key(i, 7));
    }

    /** Only this caller's profile says which function `apply` calls, until the last trips change it. */
    static long sharedHelper(int i) {
        if (i % 1000 == 0) measure = i < 32_000 ? MEASURES.get(5) : i < 36_000 ? MEASURES.get(i / 1000 % 6) : null;
        return apply(measure, i);
    }

    public static void main(String[] args) {
        for (int i = 0; i < 2_000; i++) apply(MEASURES.get(i % 5), i);
        for (Key key : KEYS) BY_KEY.put(key, key);
        for (Key key : KEYS) BY_NUMBER.put(key.y() - 140, key);
        Map<String, IntToLongFunction> cases = new TreeMap<>(Map.of(
                "rareEscape", Allocations::rareEscape, "cycle", Allocations::cycle, "boxedKey", Allocations::boxedKey,
                "recordKey", Allocations::recordKey, "boxedSum", Allocations::boxedSum, "stream", Allocations::stream,
                "otherStream", Allocations::otherStream, "shortCopy", Allocations::shortCopy, "digits", Allocations::digits,
                "finalField", Allocations::finalField));
        cases.put("sharedHelper", Allocations::sharedHelper);
        ThreadMXBean threads = args.length > 0 ? (ThreadMXBean) ManagementFactory.getThreadMXBean() : null;
        cases.forEach((name, each) -> {
            long hash = 0, bytes = 0;
            for (int i = 0; i < 40_000; i++) {
                if (threads != null && (i == 20_000 || i == 30_000)) bytes = threads.getCurrentThreadAllocatedBytes() - bytes;
                hash = hash * 31 + each.applyAsLong(i);
            }
            System.out.println(name + " " + (threads == null ? hash : bytes / 10_000));
        });
    }
}
