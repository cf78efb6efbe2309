/** What Host.c calls. Its null checks fault in optimized code, which the host's handler must not see. */
public class Guest {
    static int length(int[] array) {
        try {
            return array.length;
        } catch (NullPointerException e) {
            return e.getStackTrace().length > 0 ? -1 : 0;
        }
    }

    static int work(int rounds) {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("bye " + System.getProperty("who"))));
        int sum = 0;
        for (int i = 0; i < rounds; i++) sum += length(new int[i & 63]);
        return sum + length(null);
    }
}
