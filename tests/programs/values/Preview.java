import java.lang.invoke.MethodHandles;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import jdk.internal.value.ValueClass;
import jdk.internal.vm.annotation.NullRestricted;

/** What only JEP 401's class files and JDK 28's library have. */
public final class Preview {
    static abstract value class Base {
        final int id;

        Base(int id) { this.id = id; }
    }

    static value class Derived extends Base {
        final Types.Point at;

        Derived(int id, Types.Point at) {
            if (at == null) this.at = new Types.Point(0, 0); else this.at = at;
            super(id);
        }

        @Override public String toString() { return id + "@" + at; }
    }

    record Segment(Types.Complex from, Types.Complex to) {}

    static final class Restricted {
        @NullRestricted static Types.Point origin = new Types.Point(0, 0);
        @NullRestricted Types.Complex loose;
        @NullRestricted Types.Wide wide;
        @NullRestricted Types.Point point;

        Restricted() {
            loose = new Types.Complex(1, 2);
            wide = new Types.Wide(3, 4);
            point = Types.MARKED;
            super();
        }
    }

    static Object[] special(int kind, Object initial) {
        return switch (kind) {
            case 0 -> ValueClass.newNullRestrictedAtomicArray(initial.getClass(), 5, initial);
            case 1 -> ValueClass.newNullRestrictedNonAtomicArray(initial.getClass(), 5, initial);
            case 2 -> ValueClass.newNullableAtomicArray(initial.getClass(), 5);
            default -> ValueClass.newReferenceArray(initial.getClass(), 5);
        };
    }

    public static void main(String[] arguments) {
        Checks.same("modifiers", () -> Arrays.stream(new Class<?>[] {
            String.class, int[].class, int.class, Integer.class, Number.class, Object.class, Runnable.class, Base.class, Types.Point.class, Types.Point[].class,
        }).map(type -> Integer.toHexString(type.getModifiers()) + type.isValue()).toList());
        Checks.same("strict fields", () -> Integer.toHexString(Segment.class.getDeclaredField("to").getModifiers())
            + new Segment(new Types.Complex(1, 2), null) + Objects.hasIdentity(new Types.Empty()) + Objects.hasIdentity("a"));
        Checks.rounds("inheritance", n -> {
            Base a = new Derived(n % 2, null), b = new Derived(0, new Types.Point(0, 0));
            return (a == b) + Arrays.toString(new Derived[] {(Derived) a, null}) + Checks.outcome(() -> Semantics.lock(a));
        });
        Map<Integer, Long> counts = new HashMap<>();
        Checks.rounds("library values", n -> {
            Integer[] boxes = {n + 1000, null};
            Optional<?>[] options = {Optional.empty(), Optional.of(1.5), null};
            return "" + (boxes[0] == Integer.valueOf(n + 1000)) + (options[1] == Optional.of(1.5)) + Arrays.toString(options)
                + (LocalDate.of(2000, 1, 1).plusDays(n) == LocalDate.ofEpochDay(10957 + n)) + counts.merge(n % 5 + 500, 1000L, Long::sum);
        });
        Checks.rounds("special arrays", n -> {
            Object[] values = Types.samples(n), array = special(n / values.length % 4, values[n % values.length]);
            Object other = Types.samples(n + 1)[n % values.length];
            array[1] = other;
            Object[] ordinary = (Object[]) java.lang.reflect.Array.newInstance(other.getClass(), 5);
            System.arraycopy(array, 0, ordinary, 0, 2);
            return ValueClass.isNullRestrictedArray(array.clone()) + " " + (array.getClass() == ordinary.getClass())
                + array.getClass().isInstance(ordinary) + ordinary.getClass().isInstance(array)
                + Checks.outcome(() -> array[0] = null) + Checks.outcome(() -> array[0] = "a")
                + Checks.outcome(() -> { System.arraycopy(ordinary, 1, array, 2, 3); return 0; })
                + Checks.outcome(() -> Arrays.copyOf(array, 6).length) + Arrays.toString(Arrays.copyOfRange(array, 1, 4)) + Arrays.toString(array);
        });
        Checks.rounds("one type, four layouts", n -> {
            Types.Point[] points = (Types.Point[]) special(Checks.isLate(n) ? n % 4 : 1, new Types.Point(n, 2));
            Scalars.move(points, points, 3);
            return Scalars.products(points);
        });
        Checks.same("flat", () -> ValueClass.isFlatArray(special(1, new Types.Complex(0, 0))) + " " + ValueClass.isAtomicArray(special(1, new Types.Complex(0, 0)))
            + ValueClass.isFlatArray(new Types.Complex[1]) + ValueClass.isFlatArray(new Integer[1]) + ValueClass.isFlatArray(special(3, 1)));
        Checks.rounds("restricted fields", n -> {
            Restricted holder = new Restricted();
            boolean late = Checks.isLate(n);
            return Checks.outcome(() -> holder.loose = late ? null : holder.loose.times(holder.loose))
                + Checks.outcome(() -> holder.wide = late ? null : new Types.Wide(n, 0))
                + Checks.outcome(() -> Restricted.origin = late ? null : holder.point) + holder.loose + holder.wide + Restricted.origin;
        });
        Checks.same("restricted by handles", () -> {
            Restricted holder = new Restricted();
            var wide = MethodHandles.lookup().findVarHandle(Restricted.class, "wide", Types.Wide.class);
            return Checks.outcome(() -> { wide.set(holder, (Types.Wide) null); return 0; })
                + Checks.outcome(() -> { Restricted.class.getDeclaredField("point").set(holder, null); return 0; }) + holder.wide + holder.point;
        });
    }
}
