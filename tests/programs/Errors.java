import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.ArrayList;
import java.util.LinkedList;
import java.util.List;

/** Running out of stack or heap, and other errors that the VM raises, leave the program able to go on. */
public class Errors {
    static class Node { Node next; int[][] grid; long weight; }

    static class Broken { static int value = Integer.parseInt("x"); }

    static synchronized void descend(Object lock) {
        synchronized (lock) { descend(new Object()); }
    }

    static Node none() { return null; }

    interface Action { void run() throws Throwable; }

    static void show(Action action) {
        try {
            action.run();
        } catch (Throwable e) {
            System.out.println(e + (e.getCause() == null ? "" : " because of " + e.getCause().getClass()));
        }
    }

    public static void main(String[] args) throws Throwable {
        for (int round = 0; round < 5; round++) show(() -> descend(args));
        System.out.println(Thread.holdsLock(args) + " " + Thread.holdsLock(Errors.class));
        for (int round = 0; round < 2; round++) {
            List<Object> all = new LinkedList<>();
            try {
                while (true) all.add(new int[round * 100]);
            } catch (OutOfMemoryError e) {
                all = null;
                System.out.println(e.getClass() + " " + (e.getStackTrace().length > 0));
            }
        }
        show(() -> new ArrayList<>(Integer.MAX_VALUE));
        show(() -> System.out.println(Broken.value));
        show(() -> System.out.println(Broken.value));

        Node node = new Node();
        node.grid = new int[2][];
        show(() -> node.next.next = node);
        show(() -> node.grid[1][0]++);
        show(() -> none().weight += 2);
        show(() -> { synchronized (node.next) { node.weight = 0; } });
        show(() -> (args.length > 0 ? node : null).toString());
        show(() -> { throw new NullPointerException(); });
        MethodHandle length = MethodHandles.publicLookup().findVirtual(String.class, "length", MethodType.methodType(int.class));
        show(() -> length.invoke((String) null));
        show(() -> MethodHandle.class.getMethod("invoke", Object[].class).invoke(length, (Object) new Object[0]));
        System.out.println((Object) StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE)
                .walk(frames -> frames.map(StackWalker.StackFrame::getDescriptor).toList()));
    }
}
