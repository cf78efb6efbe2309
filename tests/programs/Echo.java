/** Shows what the launcher gave it, then ends as its first argument says. */
public class Echo {
    static int depth(int calls) {
        return depth(calls + 1) + 1;
    }

    public static void main(String[] args) {
        System.out.println(String.join("|", args) + " " + System.getProperty("p") + " " + Echo.class.desiredAssertionStatus());
        switch (args.length == 0 ? "" : args[0]) {
            case "exit" -> System.exit(7);
            case "throw" -> throw new IllegalStateException("thrown");
            case "recurse" -> depth(0);
            case "hoard" -> {
                for (Object[] list = null; ; ) list = new Object[] {list, new long[100]};
            }
            case "linger" -> {
                Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
                Thread main = Thread.currentThread();
                new Thread(() -> {
                    while (main.isAlive()) Thread.yield();
                    System.out.println("after main");
                }).start();
            }
            case "open" -> System.out.println(String.class.getModule().isOpen("java.lang", Echo.class.getModule()));
            default -> { }
        }
    }
}
