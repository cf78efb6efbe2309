import java.io.RandomAccessFile;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Method;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Looking into frames, and exceptions that reach them from outside. */
@SuppressWarnings("removal")
public class Frames {
    static volatile long progress;

    static Object call(Object receiver, String name) throws Exception {
        Method method = Class.forName("java.lang.LiveStackFrame").getDeclaredMethod(name);
        method.setAccessible(true);
        return method.invoke(receiver);
    }

    static String live(String text, Object lock) throws Exception {
        synchronized (lock) {
            var walker = (StackWalker) call(null, "getStackWalker");
            Object frame = walker.walk(frames -> frames.findFirst().get());
            Object[] locals = (Object[]) call(frame, "getLocals"), monitors = (Object[]) call(frame, "getMonitors");
            return (locals[0] == text) + " " + (locals[4] != null) + " " + monitors.length + " " + (monitors[0] == lock);
        }
    }

    static void hold(Object outer, Object inner, CountDownLatch held) {
        synchronized (outer) {
            holdInner(inner, held);
        }
    }

    static void holdInner(Object inner, CountDownLatch held) {
        synchronized (inner) {
            held.countDown();
            while (true) LockSupport.park();
        }
    }

    static void monitors() throws Exception {
        CountDownLatch held = new CountDownLatch(1);
        Thread holder = new Thread(() -> hold(new StringBuilder(), new int[0], held));
        holder.setDaemon(true);
        holder.start();
        held.await();
        var info = ManagementFactory.getThreadMXBean().getThreadInfo(new long[] {holder.getId()}, true, false)[0];
        for (var monitor : info.getLockedMonitors()) {
            System.out.println(monitor.getClassName() + " in " + monitor.getLockedStackFrame().getMethodName());
        }
    }

    static void stopAndSuspend() throws Exception {
        Thread spinner = new Thread(() -> {
            try {
                while (true) progress++;
            } catch (ThreadDeath death) {
                System.out.println("stopped");
            }
        });
        spinner.start();
        while (progress < 3_000_000) Thread.sleep(1);
        Thread.class.getMethod("suspend").invoke(spinner);
        Thread.sleep(100);
        long seen = progress;
        Thread.sleep(50);
        System.out.println("stands still " + (seen == progress));
        Thread.class.getMethod("resume").invoke(spinner);
        while (seen == progress) Thread.sleep(1);
        Thread.class.getMethod("stop").invoke(spinner);
        spinner.join();
    }

    static void snapshot() throws Exception {
        CountDownLatch held = new CountDownLatch(1);
        Runnable task = () -> hold(new StringBuilder(), new int[0], held);
        Thread holder = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        held.await();
        while (holder.getState() != Thread.State.WAITING) Thread.sleep(1);
        Method of = Class.forName("jdk.internal.vm.ThreadSnapshot").getDeclaredMethod("of", Thread.class);
        of.setAccessible(true);
        Object snapshot = of.invoke(null, holder);
        var type = snapshot.getClass();
        Method state = type.getDeclaredMethod("threadState"), trace = type.getDeclaredMethod("stackTrace");
        Method owned = type.getDeclaredMethod("ownedMonitorsAt", int.class);
        Method.setAccessible(new Method[] {state, trace, owned}, true);
        System.out.println(state.invoke(snapshot));
        var stack = (StackTraceElement[]) trace.invoke(snapshot);
        for (int depth = 0; depth < stack.length; depth++) {
            Object[] locks = ((java.util.stream.Stream<?>) owned.invoke(snapshot, depth)).map(Object::getClass).toArray();
            if (locks.length > 0) System.out.println(stack[depth].getMethodName() + Arrays.toString(locks));
        }
    }

    static int sum(MappedByteBuffer buffer) {
        int sum = 0;
        for (int i = 0; i < buffer.limit(); i += 64) sum += buffer.get(i);
        return sum;
    }

    static void truncatedFile() throws Exception {
        Path path = Files.createTempFile(Path.of("."), "mapped", "");
        try (var file = new RandomAccessFile(path.toFile(), "rw")) {
            MappedByteBuffer buffer = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 16384);
            for (int i = 0; i < 500; i++) sum(buffer);
            file.setLength(0);
            Runnable[] accesses = {() -> sum(buffer), () -> buffer.putLong(8192, 1), () -> buffer.get(0, new byte[9000])};
            for (Runnable access : accesses) {
                try {
                    access.run();
                    // The error may come late, but not after a call of native code.
                    Thread.sleep(1);
                    System.out.println("no error");
                } catch (InternalError error) {
                    System.out.println(error.getClass());
                }
            }
        } finally {
            Files.delete(path);
        }
    }

    public static void main(String[] args) throws Exception {
        String seen = null;
        for (int i = 0; i < 300; i++) seen = live("text", new Object());
        System.out.println(seen);
        monitors();
        if (Runtime.version().feature() < 20) stopAndSuspend();
        if (Runtime.version().feature() >= 25) snapshot();
        truncatedFile();
    }
}
