/** Reads and changes the SVE vector length from native code. */
public class Sve {
    static native int length();
    /** Sets the calling thread's length, unless {@code bytes} is 0. */
    static native void change(int bytes);

    static void caller(int bytes) {
        change(bytes);
    }

    static void add(int[] a, int[] b, int[] c) {
        for (int i = 0; i < c.length; i++) c[i] = a[i] + b[i];
    }

    public static void main(String[] args) throws Exception {
        System.loadLibrary("Sve");
        switch (args[0]) {
            case "lengths" -> {
                Thread other = new Thread(() -> System.out.println(length()));
                other.start();
                other.join();
                System.out.println(length());
                System.out.println(lengthOfAllThreads());
            }
            case "change" -> {
                for (int i = 0; i < 20_000; i++) caller(0);
                caller(16);
                System.out.println("survived");
            }
            default -> {
                int[] a = new int[37], c = new int[37];
                for (int i = 0; i < a.length; i++) a[i] = i;
                for (int i = 0; i < 2_000; i++) add(a, c, c);
                System.out.println(c[36]);
            }
        }
    }

    /** Asks every thread of the process, the VM's own included. 0 means that they differ. */
    static native int lengthOfAllThreads();
}
