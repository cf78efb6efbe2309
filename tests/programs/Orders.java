/** One method for each kind of access whose order other threads rely on. */
public final class Orders {
    record Frozen(int x) {}

    @vela.ValueClass
    record Point(int x, int y) {}

    static volatile Object mine, theirs;
    static Object shared;

    static boolean dekker(Object value) {
        mine = value;
        return theirs == null;
    }

    static void publish(int x) { shared = new Frozen(x); }

    static void publishValue(Point[] flat) { shared = flat[0]; }

    static void lock(Object lock) {
        synchronized (lock) {
            shared = null;
        }
    }

    public static void main(String[] args) {
        Point[] flat = {new Point(1, 2)};
        for (int i = 0; i < 500; i++) {
            dekker(args);
            publish(i);
            publishValue(flat);
            lock(args);
        }
    }
}
