package arrays;

import java.util.stream.IntStream;

/** Ordinary arrays of references. */
public class References extends Accesses {
    private static final Object[] ITEMS = IntStream.range(0, SIZE).mapToObj(i -> "item " + i).toArray();

    @Override
    Object[] filled(int length) {
        return java.util.Arrays.copyOf(ITEMS, length);
    }
}
