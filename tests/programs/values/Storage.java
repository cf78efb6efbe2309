import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;

/** Values in arrays and fields, by every way of reaching those. */
final class Storage {
    static final class Holder {
        byte before = 1;
        Types.Point point;
        Types.Flag flag;
        Types.Mixed mixed;
        Types.Name name;
        Types.Entry entry;
        Types.Complex complex;
        Types.Line line;
        volatile Types.Point shared;
        final Types.Sample fixed;

        Holder(int n) { fixed = n % 2 == 0 ? null : new Types.Sample((short) n, (short) -1); }

        @Override public String toString() { return "" + before + point + flag + mixed + name + entry + complex + line + shared + fixed; }
    }

    static class Copyable implements Cloneable {
        Types.Point point = Types.MARKED;
        Types.Entry entry = new Types.Entry("k", (byte) 1, Types.KEY, "extra");

        Copyable copy() throws CloneNotSupportedException { return (Copyable) clone(); }
    }

    static native String throughJni(Object[] array, Object holder, Object value);

    static final VarHandle ELEMENT = MethodHandles.arrayElementVarHandle(Object[].class);
    static final VarHandle POINT;
    static final MethodHandle GET, SET;
    static final sun.misc.Unsafe UNSAFE;

    static {
        try {
            POINT = MethodHandles.lookup().findVarHandle(Holder.class, "point", Types.Point.class);
            GET = MethodHandles.lookup().findGetter(Holder.class, "name", Types.Name.class);
            SET = MethodHandles.lookup().findSetter(Holder.class, "name", Types.Name.class);
            Field instance = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            instance.setAccessible(true);
            UNSAFE = (sun.misc.Unsafe) instance.get(null);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static Object[] arrayOf(int kind, int length) {
        Object[] array = (Object[]) Array.newInstance(Types.samples(0)[kind].getClass(), length);
        for (int i = 0; i < length; i++) if (i % 4 != 3) array[i] = Types.samples(i)[kind];
        return array;
    }

    static Object store(Object[] array, Object value) {
        array[0] = value;
        return array[0];
    }

    static void arrays() {
        int kinds = Types.samples(0).length;
        Checks.same("new", () -> Arrays.toString(new Types.Point[2]) + Arrays.deepToString(new Types.Name[2][1]) + new Types.Vec[0].length);
        Checks.rounds("every layout", n -> Arrays.toString(arrayOf(n % kinds, 5)));
        Checks.rounds("copies", n -> {
            Object[] array = arrayOf(n % kinds, 9), copy = array.clone(), plain = new Object[9];
            System.arraycopy(array, 0, array, 2, 6);
            System.arraycopy(copy, 3, copy, 1, 5);
            System.arraycopy(array, 1, plain, 0, 8);
            System.arraycopy(plain, 0, copy, 6, 3);
            Object[] longer = Arrays.copyOf(copy, 11), part = Arrays.copyOfRange(array, 2, 5, Object[].class);
            Arrays.fill(longer, 0, 2, array[4]);
            return Arrays.deepToString(new Object[] {array, copy, plain, longer, part}) + longer.getClass() + Arrays.equals(copy, copy.clone());
        });
        Checks.same("copy of the wrong class", () -> {
            Types.Point[] points = new Types.Point[3];
            return Checks.outcome(() -> { System.arraycopy(new Object[] {new Types.Point(1, 2), "a", null}, 0, points, 0, 3); return 0; })
                + Checks.outcome(() -> { System.arraycopy(points, 0, new Types.Real[3], 0, 3); return 0; })
                + Checks.outcome(() -> { System.arraycopy(points, 0, new long[3], 0, 3); return 0; }) + Arrays.toString(points);
        });
        Checks.rounds("store check", n -> store(new Types.Point[1], Checks.isLate(n) ? n % 2 == 0 ? null : new Types.Range(1, 2) : new Types.Point(n, n)));
        Checks.rounds("plain, then flat", n -> store(Checks.isLate(n) ? arrayOf(n % kinds, 1) : new Object[1], Types.samples(n)[n % kinds]));
        Checks.same("bounds", () -> (new Types.Complex[2])[2]);
        Checks.same("covariance", () -> {
            Types.Shape[] shapes = new Types.Point[] {new Types.Point(2, 3)};
            Object any = shapes;
            return shapes[0].size() + " " + (any instanceof Record[]) + (any instanceof Types.Range[]) + (any.getClass() == Types.Point[].class);
        });
        Checks.rounds("library", n -> {
            Types.Point[] points = new Types.Point[40];
            Arrays.setAll(points, i -> new Types.Point((i * 17 + n) % 13, i));
            Arrays.sort(points, Comparator.comparingInt(Types.Point::x));
            List<Types.Point> list = new ArrayList<>(Arrays.asList(points));
            return Arrays.hashCode(list.toArray(new Types.Point[0])) + " " + Arrays.stream(points).skip(39).toList() + List.of(points).get(3);
        });
        Checks.rounds("reflection", n -> {
            Object array = arrayOf(n % kinds, 2);
            Array.set(array, 0, Array.get(array, 1));
            Array.set(array, 1, null);
            return Arrays.toString((Object[]) array) + Checks.outcome(() -> { Array.set(array, 0, "a"); return 0; });
        });
        Checks.same("as arguments", () -> Types.Point.class.getDeclaredMethod("plus", Types.Point.class)
            .invoke(new Types.Point(1, 1), (Object[]) new Types.Point[] {new Types.Point(2, 3)}));
        Checks.rounds("VarHandle", n -> {
            // JDK 28's library refuses these accesses of a flat value that holds a reference.
            int kind = n % kinds == 5 ? 0 : n % kinds;
            Object[] array = arrayOf(kind, 4);
            Object first = Types.samples(0)[kind], other = Types.samples(n | 1)[kind];
            ELEMENT.setVolatile(array, 1, other);
            return "" + ELEMENT.compareAndSet(array, 0, first, other) + ELEMENT.compareAndSet(array, 3, first, other)
                + ELEMENT.compareAndSet(array, 3, null, first) + ELEMENT.compareAndExchange(array, 1, other, null)
                + ELEMENT.getAndSet(array, 2, null) + ELEMENT.getAcquire(array, 0) + Arrays.toString(array);
        });
    }

    static void fields() throws ReflectiveOperationException {
        Checks.rounds("fields", n -> {
            Holder holder = new Holder(n);
            String empty = holder.toString();
            Object[] values = Types.samples(n);
            holder.point = Checks.isLate(n) ? null : new Types.Point(n, 1);
            holder.flag = (Types.Flag) values[1];
            holder.mixed = (Types.Mixed) values[2];
            holder.name = (Types.Name) values[5];
            holder.line = (Types.Line) values[8];
            holder.entry = Checks.isLate(n) ? null : (Types.Entry) values[10];
            holder.complex = new Types.Complex(n, 1).times(new Types.Complex(0, 1));
            holder.shared = holder.line.from();
            return empty + holder;
        });
        Field point = Holder.class.getDeclaredField("point"), entry = Holder.class.getDeclaredField("entry");
        Checks.same("fields by handles", () -> {
            Holder holder = new Holder(1);
            entry.set(holder, new Types.Entry("k", (byte) 2, 3, holder.fixed));
            SET.invokeExact(holder, new Types.Name(null));
            return "" + POINT.compareAndSet(holder, (Types.Point) null, new Types.Point(1, 2)) + POINT.compareAndSet(holder, new Types.Point(1, 3), (Types.Point) null)
                + (Types.Point) POINT.getAndSet(holder, new Types.Point(4, 5)) + point.get(holder) + entry.get(holder) + (Types.Name) GET.invokeExact(holder);
        });
        Checks.same("Unsafe", () -> {
            Holder holder = new Holder(1);
            Types.Point[] points = new Types.Point[3];
            long field = UNSAFE.objectFieldOffset(point), element = UNSAFE.arrayBaseOffset(Object[].class) + 2L * UNSAFE.arrayIndexScale(Object[].class);
            UNSAFE.putObject(holder, field, new Types.Point(1, 2));
            UNSAFE.putObjectVolatile(points, element, UNSAFE.getObject(holder, field));
            return "" + holder.point + UNSAFE.getObject(points, element) + Arrays.toString(points);
        });
        System.loadLibrary("Storage");
        Checks.same("JNI", () -> {
            Types.Point[] points = {new Types.Point(1, 2), null};
            Holder holder = new Holder(0);
            return throughJni(points, holder, new Types.Point(1, 2)) + Arrays.toString(points) + holder.point;
        });
    }

    /** References inside flat storage must survive, and follow their objects, when the storage is old. */
    static void collections() {
        Types.Entry[] entries = new Types.Entry[20_000];
        Types.Name[] names = new Types.Name[300];
        Holder holder = new Holder(0);
        System.gc();
        long hash = 0;
        for (int round = 0; round < 6; round++) {
            for (int i = round; i < entries.length; i += 7) {
                entries[i] = new Types.Entry("k" + i, (byte) round, i, new int[i % 40]);
                names[i % names.length] = new Types.Name(entries[i].key() + round);
            }
            holder.entry = new Types.Entry("held" + round, (byte) 0, 0, new int[1]);
            Types.Entry[] copy = entries.clone();
            System.arraycopy(copy, 0, entries, 1, 5000);
            if (round % 3 == 2) System.gc();
            for (Types.Entry entry : entries) if (entry != null) hash = hash * 31 + entry.key().hashCode() + ((int[]) entry.extra()).length;
            hash += Arrays.toString(names).hashCode() + holder.entry.key().hashCode();
        }
        System.out.println("collections: " + hash);
        entries[0] = new Types.Entry("last", (byte) 0, 0, new Object());
        var dropped = new java.lang.ref.WeakReference<>(entries[0].extra());
        entries[0] = null;
        System.gc();
        System.out.println("null lets go: " + (dropped.get() == null) + entries[0]);
    }

    /** The one value of a layout that looks like null. It comes last, since it changes how code is compiled. */
    static void marks() {
        Types.Point[] points = new Types.Point[20];
        Holder holder = new Holder(0);
        Checks.rounds("marks", n -> {
            points[n % 20] = holder.point = Checks.isLate(n) ? Types.MARKED : n % 7 == 0 ? null : new Types.Point(n, 0);
            System.arraycopy(points, 0, points, 9, 3);
            return Arrays.toString(points.clone()) + holder.point;
        });
        Checks.same("marks by handles", () -> {
            Object[] array = new Types.Point[9];
            Copyable copy = new Copyable().copy();
            return "" + ELEMENT.compareAndSet(array, 8, Types.MARKED, null) + ELEMENT.compareAndSet(array, 8, null, Types.MARKED)
                + ELEMENT.compareAndSet(array, 8, null, null) + array[7] + ELEMENT.compareAndExchange(array, 8, Types.MARKED, null) + array[8]
                + copy.point + copy.entry + store(new Types.Real[1], new Types.Real(Double.longBitsToDouble(Types.KEY))).getClass();
        });
    }
}
