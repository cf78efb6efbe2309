import java.lang.ref.Cleaner;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.atomic.AtomicReferenceArray;

/** What having no identity means. */
final class Semantics {
    static boolean same(Object a, Object b) {
        return a == b;
    }

    static boolean samePoint(Types.Point a, Object b) {
        return a == b;
    }

    static Object chain(int length, Object end) {
        for (int i = 0; i < length; i++) end = new Types.Link(i, end);
        return end;
    }

    static Object lock(Object object) {
        synchronized (object) {
            return Thread.holdsLock(object);
        }
    }

    static void run() {
        Object plain = new Object();
        Checks.rounds("identity, then values", n -> Checks.isLate(n) ? same(new Types.Point(n, 1), new Types.Point(n, 1)) : same(plain, "a"));
        Checks.rounds("every pair", n -> {
            Object[] a = Types.samples(n % 3), b = Types.samples(n % 4);
            StringBuilder text = new StringBuilder();
            for (int i = 0; i < a.length; i++) {
                text.append(same(a[i], b[i]) ? 1 : 0).append(same(a[i], b[(i + 1) % b.length]) || same(a[i], null) || same(null, b[i]) ? "!" : "");
                if (a[i] == b[i] && System.identityHashCode(a[i]) != System.identityHashCode(b[i])) text.append("hash");
            }
            return text;
        });
        Checks.rounds("typed", n -> {
            Types.Point point = Checks.isLate(n) ? null : new Types.Point(n & 1, 2);
            return "" + samePoint(point, new Types.Point(1, 2)) + samePoint(point, null) + samePoint(point, new Types.Range(1, 2));
        });
        Checks.same("raw bits", () -> {
            double nan = Double.longBitsToDouble(0x7ff8000000000001L);
            return "" + (new Types.Real(nan) == new Types.Real(nan)) + (new Types.Real(nan) == new Types.Real(Double.NaN))
                + (new Types.Real(0.0) == new Types.Real(-0.0)) + (new Types.Vec(0, 0, 0) == new Types.Vec(0, -0f, 0));
        });
        Checks.same("references by identity", () -> "" + (new Types.Name("a") == new Types.Name("a")) + (new Types.Name("a") == new Types.Name(new String("a"))));
        Checks.same("nested", () -> "" + same(chain(100, plain), chain(100, plain)) + same(chain(100, plain), chain(100, "other")));
        Checks.same("Object's methods", () -> {
            Object a = new Types.Range(1, 5), b = new Types.Range(5, 1);
            return "" + a.equals(b) + (a.hashCode() == b.hashCode()) + a.equals(new Types.Range(1, 6));
        });
        Set<Integer> hashes = new HashSet<>();
        IdentityHashMap<Object, Integer> map = new IdentityHashMap<>();
        for (int i = 0; i < 500; i++) {
            hashes.add(System.identityHashCode(new Types.Point(i, 7)));
            map.put(new Types.Point(i % 50, 7), i);
        }
        System.out.println("hashes: " + (hashes.size() > 490) + " " + map.size() + " " + map.get(new Types.Point(3, 7)));

        Checks.rounds("lock", n -> lock(Checks.isLate(n) ? new Types.Point(n, n) : plain));
        Checks.same("lock a new value", () -> lock(new Types.Flag(true)));
        Checks.same("holdsLock", () -> Thread.holdsLock(new Types.Empty()));
        Checks.same("notify", () -> { ((Object) new Types.Empty()).notify(); return null; });
        Checks.same("wait", () -> { ((Object) new Types.Empty()).wait(1); return null; });
        Checks.rounds("weak", n -> new WeakReference<>(Checks.isLate(n) ? new Types.Point(1, 1) : plain).get() == plain);
        Checks.same("soft", () -> new SoftReference<Object>(new Types.Name("a")));
        Checks.same("WeakHashMap", () -> new WeakHashMap<Object, Object>().put(new Types.Point(1, 1), 1));
        System.out.println("Cleaner: " + Checks.outcome(() -> Cleaner.create().register(new Types.Point(1, 1), () -> {})));
        try {
            lock(new Types.Point(1, 1));
        } catch (RuntimeException refused) {
            System.out.println(refused);
        }
        Checks.same("reflection", () -> {
            var field = Types.Range.class.getDeclaredField("low");
            field.setAccessible(true);
            Object range = Types.Range.class.getDeclaredConstructor(int.class, int.class).newInstance(4, 2);
            return field.get(range) + " " + Checks.outcome(() -> { field.set(range, 3); return range; });
        });
        Checks.rounds("compare and set", n -> {
            AtomicReference<Object> one = new AtomicReference<>(Checks.isLate(n) ? new Types.Point(n, 1) : plain);
            AtomicReferenceArray<Object> many = new AtomicReferenceArray<>(new Types.Point[] {new Types.Point(n, 1)});
            return "" + one.compareAndSet(Checks.isLate(n) ? new Types.Point(n, 1) : plain, new Types.Wide(n, 2))
                + one.compareAndSet(new Types.Wide(n, 3), null) + one.compareAndExchange(new Types.Wide(n, 2), "next") + one.get()
                + many.compareAndSet(0, new Types.Point(n, 1), "other") + many;
        });
        ConcurrentHashMap<Object, Object> table = new ConcurrentHashMap<>();
        Checks.rounds("as keys", n -> table.merge(new Types.Range(n % 7, 0), 1, (a, b) -> (Integer) a + 1));
    }
}
