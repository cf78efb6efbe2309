import java.util.function.IntFunction;

/** Prints what a computation gives, having repeated it until it is compiled. */
final class Checks {
    static final int ROUNDS = Integer.getInteger("rounds", 300);

    interface Action {
        Object run() throws Throwable;
    }

    static String outcome(Action action) {
        try {
            return String.valueOf(action.run());
        } catch (Throwable thrown) {
            return thrown.getClass().getName();
        }
    }

    /** Every round must give the same. */
    static void same(String name, Action action) {
        String first = outcome(action);
        for (int round = 1; round < ROUNDS; round++) {
            String again = outcome(action);
            if (!again.equals(first)) throw new AssertionError(name + " in round " + round + ": " + again + " after " + first);
        }
        System.out.println(name + ": " + first);
    }

    /** Rounds may differ, so that compiled code meets what it did not expect. */
    static void rounds(String name, IntFunction<Object> action) {
        long hash = 0;
        String last = null;
        for (int round = 0; round < ROUNDS; round++) {
            int current = round;
            last = outcome(() -> action.apply(current));
            hash = hash * 31 + last.hashCode();
        }
        System.out.println(name + ": " + hash + " " + last);
    }

    static boolean isLate(int round) {
        return round > ROUNDS * 3 / 4 && round % 3 == 0;
    }
}
