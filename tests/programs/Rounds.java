import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.function.IntUnaryOperator;

/** Runs the generated programs {@code P<first>} to {@code P<last>}, and prints a hash of what each did. */
public class Rounds {
    interface Program {
        void run(State s);
    }

    public static void main(String[] args) throws Exception {
        boolean everyRound = args.length > 2;
        for (long seed = Long.parseLong(args[0]); seed <= Long.parseLong(args[1]); seed++) {
            Program program = (Program) Class.forName("P" + seed).getDeclaredConstructor().newInstance();
            State s = new State(seed);
            for (int round = 0; round < 64; round++) {
                s.begin(round);
                try {
                    program.run(s);
                } catch (RuntimeException e) {
                    s.caught(e);
                }
                s.end();
                if (everyRound) System.out.println("round " + round + ": " + s.hash);
            }
            System.out.println(seed + ": " + s.hash);
        }
    }
}

/** A program's inputs, which are tame in early rounds and wild in late ones, and the hash of its outputs. */
final class State {
    static final long[] EDGES = {0, 1, -1, 127, -128, 255, 32767, -32768, 65535, Integer.MAX_VALUE, Integer.MIN_VALUE,
        0x01ffffff, 0xffffffffL, Long.MAX_VALUE, Long.MIN_VALUE, 2};
    static final double[] REALS = {0.0, -0.0, Double.NaN, 1 / 0.0, -1 / 0.0, Double.MIN_VALUE, 1e-40, 3e9};

    long random, hash;
    int seed, round, n, offset;
    byte[] ba, bb;
    short[] sa, sb;
    char[] ca, cb;
    int[] ia, ib;
    long[] ja, jb;
    float[] fa, fb;
    double[] da, db;
    Shape shape;
    Shape[] shapes;
    Square[] squares;
    IntUnaryOperator operator;
    String text;
    Cell cell;
    Object box;

    State(long seed) {
        random = seed;
    }

    long next() {
        random = random * 6364136223846793005L + 1442695040888963407L;
        return random ^ random >>> 29;
    }

    int below(int bound) {
        return (int) (next() >>> 33) % bound;
    }

    boolean surprise(int chances) {
        return round >= 40 && below(chances) == 0;
    }

    long nextLong() {
        int kind = below(8);
        return kind == 0 ? EDGES[below(16)] : kind < 4 ? below(200) - 100 : next();
    }

    int nextInt() {
        return (int) nextLong();
    }

    double nextDouble() {
        return surprise(12) ? REALS[below(8)] : (below(20001) - 10000) / 37.0;
    }

    Shape nextShape() {
        if (surprise(12)) return null;
        int kind = below(round < 30 ? 1 + round / 15 : 4), size = nextInt();
        return kind == 0 ? new Square(size) : kind == 1 ? new Circle(size) : kind == 2 ? new Cube(size) : new Shape(size);
    }

    void begin(int round) {
        this.round = round;
        seed = nextInt();
        n = surprise(6) ? below(9) : 9 + below(round % 8 == 7 ? 300 : 70);
        offset = surprise(3) ? below(11) - 5 : 0;
        ba = new byte[n]; sa = new short[n]; ca = new char[n]; ia = new int[n];
        ja = new long[n]; fa = new float[n]; da = new double[n];
        int m = surprise(8) ? n / 2 : n;
        bb = new byte[m]; sb = new short[m]; cb = new char[m]; ib = new int[m];
        jb = new long[m]; fb = new float[m]; db = new double[m];
        fill(ba, sa, ca, ia, ja, fa, da);
        fill(bb, sb, cb, ib, jb, fb, db);
        if (surprise(4)) {
            bb = ba; sb = sa; cb = ca; ib = ia; jb = ja; fb = fa; db = da;
        }
        shape = nextShape();
        shapes = new Shape[8];
        for (int k = 0; k < 8; k++) shapes[k] = nextShape();
        squares = new Square[4];
        operator = surprise(3) ? x -> 100 / x : x -> x * 3 + 1;
        text = surprise(3) ? "\u03b1\u03b2 and more text" : "plain Latin-1 text";
    }

    static void fill(State s, int k, byte[] b, short[] h, char[] c, int[] i, long[] j) {
        j[k] = s.nextLong();
        i[k] = (int) j[k];
        b[k] = (byte) j[k];
        h[k] = (short) j[k];
        c[k] = (char) ~j[k];
    }

    void fill(byte[] b, short[] h, char[] c, int[] i, long[] j, float[] f, double[] d) {
        for (int k = 0; k < b.length; k++) {
            fill(this, k, b, h, c, i, j);
            d[k] = nextDouble();
            f[k] = (float) d[k];
        }
    }

    void end() {
        for (int k = 0; k < ba.length; k++) mix(ba[k] + 3L * sa[k] + 5L * ca[k] + 7L * ia[k] + ja[k]).mix(fa[k]).mix(da[k]);
        for (int k = 0; k < bb.length; k++) mix(bb[k] + 3L * sb[k] + 5L * cb[k] + 7L * ib[k] + jb[k]).mix(fb[k]).mix(db[k]);
        for (Shape each : shapes) mix(each);
        for (Shape each : squares) mix(each);
        mix(shape);
    }

    State mix(long value) {
        hash = (hash ^ value ^ hash >>> 31) * 0x9e3779b97f4a7c15L + 1;
        return this;
    }

    State mix(double value) {
        return mix(Double.doubleToLongBits(value));
    }

    State mix(Shape o) {
        return o == null ? mix(0) : mix(o.b + o.s + o.c + o.j).mix(o.i).mix(o.f).mix(o.d).mix(o.next == null ? 0 : o.next.i);
    }

    void keep(Cell kept) {
        mix(kept.chain()).mix(kept.b).mix(kept == cell ? 1 : 0);
        cell = kept;
    }

    /** Makes a real call, and changes the cell that was last kept. */
    int disturb() {
        Thread.holdsLock(this);
        return cell == null ? 0 : cell.inner == null ? cell.i++ : cell.inner.i--;
    }

    /** These two are shared by all programs, so only their callers' profiles know what they are given. */
    static int area(Shape shape, int scale) {
        return (scale & 15) == 3 ? 0 : shape.area(scale);
    }

    static int kind(int bias, Object any) {
        return any instanceof Measured measured ? (int) measured.weight(bias) : any instanceof Square ? ((Shape) any).i : bias;
    }

    void caught(RuntimeException e) {
        mix(e.getClass().getName().hashCode());
    }
}

interface Measured {
    default double weight(double density) {
        return density * 2;
    }
}

final class Cell {
    static final VarHandle I;

    static {
        try {
            I = MethodHandles.lookup().findVarHandle(Cell.class, "i", int.class);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    int i;
    byte b;
    Cell inner;

    Cell(int value) {
        i = value;
    }

    int chain() {
        int sum = 0, left = 20;
        for (Cell each = this; each != null && left-- > 0; each = each.inner) sum = sum * 31 + each.i;
        return sum;
    }

    synchronized void add(int value) {
        i += value;
        b -= value;
    }
}

class Shape {
    byte b;
    short s;
    char c;
    int i;
    long j;
    float f;
    double d;
    Shape next = this;

    Shape(int size) {
        i = size;
    }

    int area(int scale) {
        return i + scale;
    }
}

class Square extends Shape implements Measured {
    Square(int size) {
        super(size);
    }

    @Override
    int area(int scale) {
        return i * i * scale;
    }
}

final class Cube extends Square {
    Cube(int size) {
        super(size);
        next = null;
    }

    @Override
    synchronized int area(int scale) {
        return 6 * super.area(scale) + b++;
    }
}

final class Circle extends Shape implements Measured {
    Circle(int size) {
        super(size);
    }

    @Override
    int area(int scale) {
        return i * 22 / (scale & 15 ^ 7);
    }

    @Override
    public double weight(double density) {
        return d += density / 3;
    }
}
