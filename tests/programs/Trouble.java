import java.nio.file.Path;
import java.util.concurrent.CountDownLatch;

/** Goes wrong, or starts another JVM, in the way that its argument names. */
public class Trouble {
    static native void crash();
    static native int recurse(int depth);
    static native void raise(int signal);

    static Thread locking(Object first, Object second, CountDownLatch bothHold, String name) {
        Thread thread = new Thread(() -> {
            synchronized (first) {
                bothHold.countDown();
                while (bothHold.getCount() > 0) Thread.yield();
                synchronized (second) {}
            }
        }, name);
        thread.start();
        return thread;
    }

    public static void main(String[] args) throws Exception {
        System.loadLibrary("Trouble");
        switch (args[0]) {
            case "crash" -> crash();
            case "recurse" -> recurse(0);
            case "deadlock" -> {
                CountDownLatch bothHold = new CountDownLatch(2);
                Thread[] threads = {locking("a", "b", bothHold, "left"), locking("b", "a", bothHold, "right")};
                for (Thread thread : threads) while (thread.getState() != Thread.State.BLOCKED) Thread.yield();
                Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
                // SIGQUIT, then SIGTERM, which are handled in that order.
                raise(3);
                raise(15);
            }
            case "fork" -> {
                String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
                ProcessBuilder child = new ProcessBuilder(java, "-Djava.library.path=.", "Trouble", "name").inheritIO();
                child.environment().remove("JAVA_HOME");
                child.start().waitFor();
            }
            default -> System.out.println(System.getProperty("java.vm.name") + " " + Runtime.version().feature());
        }
    }
}
