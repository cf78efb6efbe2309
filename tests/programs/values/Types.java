/** A value class for each kind of layout. The tests also compile these with JEP 401's modifier for the annotation. */
final class Types {
    /** The bits that a flat value of eight bytes cannot hold without a mark. */
    static final long KEY = 0x7ff4c3a59e6d17b2L;
    static final Point MARKED = new Point((int) KEY, (int) (KEY >> 32));

    interface Shape {
        int size();
    }

    @vela.ValueClass record Empty() {}
    @vela.ValueClass record Flag(boolean on) {}
    @vela.ValueClass record Mixed(byte b, char c, float f) {}
    @vela.ValueClass record Sample(short left, short right) {}
    @vela.ValueClass record Real(double value) {}
    @vela.ValueClass record Name(String text) {}
    @vela.ValueClass record Wide(long a, long b) {}
    @vela.ValueClass record Link(int head, Object tail) {}
    @vela.ValueClass record Line(Point from, Point to, Name label) {}
    @vela.ValueClass(atomic = false) record Vec(float x, float y, float z) {}
    @vela.ValueClass(atomic = false) record Entry(String key, byte kind, long count, Object extra) {}

    @vela.ValueClass record Point(int x, int y) implements Shape {
        public int size() { return x * y; }
        Point plus(Point other) { return new Point(x + other.x, y + other.y); }
    }

    @vela.ValueClass(atomic = false) record Complex(double re, double im) {
        Complex times(Complex o) { return new Complex(re * o.re - im * o.im, re * o.im + im * o.re); }
    }

    @vela.ValueClass static final class Range implements Shape {
        final int low, high;

        Range(int a, int b) {
            if (a < b) { low = a; high = b; } else { low = b; high = a; }
        }

        public int size() { return high - low; }
        @Override public String toString() { return low + ".." + high; }
    }

    /** Values of every class, which depend on the seed alone. */
    static Object[] samples(int n) {
        Point point = new Point(n, -n);
        return new Object[] {
            new Empty(), new Flag(n % 2 == 0), new Mixed((byte) -n, (char) -n, n / 3f), new Sample((short) -n, (short) n),
            new Real(n * -0.0), new Name(n % 2 == 0 ? "name" : null), new Wide(n, ~n), new Link(n, point),
            new Line(point, n % 2 == 0 ? null : point, new Name("line")), new Vec(n, -n, 0.5f),
            new Entry("key", (byte) n, n, n % 2 == 0 ? null : point), point, new Complex(n, -0.0), new Range(n, 2),
        };
    }
}
