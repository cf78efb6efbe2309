import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MutableCallSite;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.function.IntFunction;

/** Each case runs until it is optimized, and then meets what the optimizer took to be impossible. */
public final class Speculation {
    private static final int WARM = 12_000;

    /** Runs `body` on 0, over and over, and then on each surprise. */
    static void show(String name, IntFunction<Object> body, int... surprises) {
        for (int i = 0; i < WARM; i++) body.apply(0);
        for (int surprise : surprises) {
            Object result;
            try {
                result = body.apply(surprise);
            } catch (RuntimeException | StackOverflowError e) {
                result = e.getClass().getSimpleName();
            }
            System.out.println(name + "(" + surprise + ") = " + result);
        }
    }

    static class Animal { int legs() { return 4; } }
    static final class Bird extends Animal { @Override int legs() { return 2; } }
    interface Greeter { default int greet() { return 1; } }
    interface Loud extends Greeter { @Override default int greet() { return 2; } }
    static class Host implements Greeter {}
    static final class LoudHost extends Host implements Loud {}

    static Animal animal = new Animal();
    static Host host = new Host();

    static Object load(String name) {
        try {
            return Class.forName("Speculation$" + name).getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    /** Too rare to inline and too common to leave out, so that the caller is on the stack when the class arrives. */
    static int turn;

    static double maybeLoad(int which, double x) {
        if (which != 0 || turn++ % 500 == 0) return loadIfAsked(which, x);
        return x;
    }

    static double loadIfAsked(int which, double x) {
        if (which == 1) animal = (Animal) load("Bird");
        if (which == 2) host = (Host) load("LoudHost");
        return x;
    }

    static Object subclassArrives(int which) {
        long before = animal.legs() * 10L + host.greet();
        double passed = maybeLoad(which, 0.5);
        return before + passed + animal.legs() * 1000 + host.greet() * 100;
    }

    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(int.class, 1));
    static final MethodHandle INVOKER = SITE.dynamicInvoker();

    static Object targetChanges(int value) {
        try {
            int before = (int) INVOKER.invokeExact();
            if (value != 0) SITE.setTarget(MethodHandles.constant(int.class, value));
            return before * 100 + (int) INVOKER.invokeExact();
        } catch (Throwable e) {
            throw new AssertionError(e);
        }
    }

    static final class Pair {
        byte small;
        double wide;
        Object other;
    }

    static final Object SHARED = new Object();

    static Object removedObjectsReturn(int x) {
        Pair outer = new Pair(), inner = new Pair(), alias = outer;
        int[] numbers = {x, 2, 3};
        outer.other = inner;
        outer.small = (byte) (x + 200);
        inner.wide = -0.0;
        synchronized (outer) {
            synchronized (SHARED) {
                synchronized (inner) {
                    if (x == 0) return null;
                    return (alias == outer) + " " + (outer.other == inner) + " " + outer.small + " " + inner.wide + " "
                            + Arrays.toString(numbers) + Thread.holdsLock(outer) + Thread.holdsLock(inner) + 10 / (x - 1);
                }
            }
        }
    }

    static synchronized int throwsWhileLocked(int x) { return 100 / (x - 1); }

    static Object lockIsReleased(int x) {
        try {
            return throwsWhileLocked(x);
        } catch (ArithmeticException e) {
            return "held: " + Thread.holdsLock(Speculation.class);
        }
    }

    static final Pair[] PAIRS = {new Pair(), null};

    static Object nullFaults(int index) {
        turn = 1;
        try {
            PAIRS[index].wide += 1;
            return null;
        } catch (NullPointerException e) {
            return e.getStackTrace()[0].getMethodName() + turn;
        }
    }

    static int fill(int[] a, int from, int to, int offset) {
        int count = 0;
        try {
            for (int i = from; i <= to; i += 3) a[i + offset] = ++count;
        } catch (ArrayIndexOutOfBoundsException e) {
            return -count;
        }
        return count;
    }

    static Object extremeLoops(int which) {
        int[] a = new int[100];
        int max = Integer.MAX_VALUE, min = Integer.MIN_VALUE;
        int[] c = new int[][] {{0, 99, 0}, {0, 102, 0}, {max - 10, max, 10 - max}, {min, min + 50, min}, {5, 4, -9}}[which];
        return fill(a, c[0], c[1], c[2]) + " " + Arrays.hashCode(a);
    }

    static int sumOrNothing(int[] a, int n, int divisor) {
        int sum = 0;
        for (int i = 0; i < n; i++) sum += a[3] + 50 / divisor;
        return sum;
    }

    static Object hoistedChecks(int which) {
        return which == 0 ? sumOrNothing(new int[4], 20, 5) : sumOrNothing(which == 1 ? null : new int[1], which / 3, 0);
    }

    static int depth(int left) { return left == 0 ? 0 : 1 + depth(left - 1); }

    static volatile boolean stop;

    /** The loop has no call, so only its polls let the collection that ends it take place. */
    static Object weakReferenceClears() throws InterruptedException {
        Reference<Object> weak = new WeakReference<>(new Object());
        Thread collector = new Thread(() -> { while (!stop) System.gc(); });
        long spins = 0;
        while (!weak.refersTo(null)) if (++spins == 3_000_000) collector.start();
        stop = true;
        collector.join();
        return weak.get();
    }

    static final Object[] OLD = new Object[9000];

    /** Only the barriers of these loops tell a young collection of the string. */
    static Object storesAreRemembered(int which) {
        Object[] to = OLD;
        Object young = new String("young " + which);
        int count = which == 0 ? 40 : 4400;
        for (int i = 0; i < count; i++) to[i] = young;
        young = new String("other " + which);
        for (int i = count; i > 0; i -= 2) to[9000 - i] = young;
        if (which == 0) return null;
        for (int i = 0; i < 300; i++) garbage = new byte[100_000];
        return Arrays.hashCode(to);
    }

    static Object garbage;

    static Object sameText(int length) {
        String text = "abcdefghijklmnopq".substring(0, length), other = new String(text.toCharArray());
        return text.equals(other) + " " + (text + "x").equals(other + "y") + " " + text.equals(other + "\0");
    }

    /** Handlers that ignore their exception, beside one that looks at it and one under a lock. */
    static Object blindHandlers(int surprise) {
        int[] few = {1, 2};
        int sum = 0;
        for (int i = 0; i < 4; i++) {
            try {
                sum += few[i] / (i - 1 + surprise);
                synchronized (SHARED) {
                    sum += 1 / i;
                }
            } catch (ArrayIndexOutOfBoundsException unused) {
                sum += 100;
            } catch (ArithmeticException e) {
                sum += e instanceof RuntimeException ? 1000 : 0;
            }
        }
        return sum + " " + Thread.holdsLock(SHARED);
    }

    public static void main(String[] args) throws InterruptedException {
        show("subclassArrives", Speculation::subclassArrives, 1, 0);
        show("defaultMethodArrives", Speculation::subclassArrives, 2, 0);
        show("targetChanges", Speculation::targetChanges, 7, 0, 8);
        show("removedObjectsReturn", Speculation::removedObjectsReturn, 2, 1);
        System.out.println(Thread.holdsLock(SHARED));
        show("lockIsReleased", Speculation::lockIsReleased, 1);
        show("lockIsReleasedAgain", Speculation::lockIsReleased, 1, 2);
        show("blindHandlers", Speculation::blindHandlers, 0, 1, 5);
        show("nullFaults", Speculation::nullFaults, 1);
        show("extremeLoops", Speculation::extremeLoops, 4, 3, 2, 1);
        show("hoistedChecks", Speculation::hoistedChecks, 1, 2, 3);
        show("stackOverflows", left -> depth(left + 3), -4, 100);
        System.gc();
        show("storesAreRemembered", Speculation::storesAreRemembered, 1);
        show("storesAreRememberedAgain", Speculation::storesAreRemembered, 2);
        show("sameText", Speculation::sameText, 0, 7, 8, 9, 16, 17);
        System.out.println(weakReferenceClears());
    }
}
