import java.util.Arrays;
import java.util.Random;

/** Loops over arrays of references, on old arrays and new objects, with overlaps, short arrays and stores that fail. */
public class ReferenceLoops {
    record Item(int id) {}

    static void fill(Object[] to, int from, int end, Object item) {
        for (int i = from; i < end; i++) to[i] = item;
    }

    static void clear(Object[] to, int from, int end) {
        for (int i = end - 1; i >= from; i--) to[i] = null;
    }

    static void copy(Object[] from, int at, Object[] to, int count) {
        for (int i = 0; i < count; i++) to[i] = from[at + i];
    }

    static void reverse(Object[] from, Object[] to, int count) {
        for (int i = 0; i < count; i++) to[i] = from[count - 1 - i];
    }

    static void replace(Object[] items, Object old, Object item) {
        for (int i = 0; i < items.length; i++) if (items[i] == old) items[i] = item;
    }

    static void merge(Object[] from, Object[] to, int count, Object absent) {
        for (int i = 0; i < count; i++) to[i] = from[i] == null ? absent : from[i];
    }

    static int count(Object[] items, Object wanted) {
        int found = 0;
        for (Object item : items) if (item == wanted) found++;
        return found;
    }

    static int find(Object[] items, Object wanted) {
        for (int i = 0; i < items.length; i++) if (items[i] == wanted) return i;
        return -1;
    }

    static int mismatch(Object[] a, Object[] b, int count) {
        int i = 0;
        while (i < count && a[i] == b[i]) i++;
        return i;
    }

    static Object garbage;

    public static void main(String[] args) {
        int rounds = Integer.getInteger("rounds", 20_000);
        Random random = new Random(3);
        Object[][] arrays = new Object[12][];
        for (int i = 0; i < arrays.length; i++) arrays[i] = new Object[i == 0 ? 70_000 : 200 + 37 * i];
        System.gc();
        long hash = 0;
        for (int round = 0; round < rounds; round++) {
            // The loops are compiled on tame arguments before they meet others.
            boolean wild = round > rounds * 3 / 4 && round % 16 == 0;
            Object[] a = arrays[round % 500 == 0 ? 0 : 1 + random.nextInt(11)];
            Object[] b = wild && round % 32 == 0 ? new String[a.length] : arrays[1 + random.nextInt(11)];
            int count = Math.min(a.length, b.length) - random.nextInt(60) + (wild ? 20 : 0), at = random.nextInt(a.length);
            Item item = new Item(round);
            for (int i = 0; i < 20; i++) a[random.nextInt(a.length)] = new Item(-round - i);
            try {
                switch (random.nextInt(10)) {
                    case 0 -> fill(a, at / 2, wild ? a.length + 1 : at, item);
                    case 1 -> clear(a, at / 2, at);
                    case 2, 3 -> copy(a, wild ? at : a.length - count, b, count);
                    case 4, 5 -> reverse(a, b, count);
                    case 6 -> replace(a, a[at], item);
                    case 7 -> merge(a, b, count, item);
                    default -> {
                        Object[] twin = Arrays.copyOf(a, a.length);
                        twin[at] = item;
                        hash += mismatch(a, twin, a.length);
                    }
                }
            } catch (ArrayIndexOutOfBoundsException | ArrayStoreException e) {
                hash += e.getClass().getName().length();
            }
            hash = hash * 31 + count(a, a[at]) + 1000L * find(a, a[at]) + find(a, item);
            for (int i = round % 7; i < b.length; i += 7) hash = hash * 3 + (b[i] instanceof Item held ? held.id : 1);
            garbage = new byte[500];
            if (round % 2000 == 0) System.out.println(hash);
        }
        System.out.println(hash + " " + Arrays.deepHashCode(arrays));
    }
}
