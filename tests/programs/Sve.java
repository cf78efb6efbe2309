// Java 22
import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.lang.invoke.*;

/** Reads and changes the SVE vector length from native code. */
public class Sve {
    static native int length();
    /** Sets the calling thread's length, unless {@code bytes} is 0. */
    static native void change(int bytes);

    /** The same around a call of {@link #reached}, after which it puts the length back. */
    static native void changeAndCall(int bytes);
    /** Gives the length that a thread has after it attaches with 16 bytes. It then does as {@link #changeAndCall}. */
    static native int attach(int bytes);
    /** Overwrites every vector and predicate register that C may. */
    static native void wipe();

    static void reached() {}

    static class Foreign {
        static final FunctionDescriptor TYPE = FunctionDescriptor.ofVoid(JAVA_INT, ADDRESS);
        static final MethodHandle PLAIN = link(), CRITICAL = link(Linker.Option.critical(false));
        static final MemorySegment REACHED;

        static {
            try {
                var reached = MethodHandles.lookup().findStatic(Sve.class, "reached", MethodType.methodType(void.class));
                REACHED = Linker.nativeLinker().upcallStub(reached, FunctionDescriptor.ofVoid(), Arena.global());
            } catch (ReflectiveOperationException e) {
                throw new AssertionError(e);
            }
        }

        static MethodHandle link(Linker.Option... options) {
            return Linker.nativeLinker().downcallHandle(SymbolLookup.loaderLookup().find("change").get(), TYPE, options);
        }
    }

    static void caller(String door, int bytes) throws Throwable {
        switch (door) {
            case "return" -> change(bytes);
            case "upcall" -> changeAndCall(bytes);
            case "foreign" -> { Foreign.PLAIN.invokeExact(bytes, MemorySegment.NULL); }
            case "critical" -> { Foreign.CRITICAL.invokeExact(bytes, MemorySegment.NULL); }
            default -> { Foreign.PLAIN.invokeExact(bytes, Foreign.REACHED); }
        }
    }

    static void addTwice(int[] a, int[] c) {
        for (int i = 0; i < c.length; i++) c[i] += a[i] > 3 ? a[i] : 0;
        wipe();
        for (int i = 0; i < c.length; i++) c[i] += a[i];
    }

    static void add(int[] a, int[] b, int[] c) {
        for (int i = 0; i < c.length; i++) c[i] = a[i] + b[i];
    }

    public static void main(String[] args) throws Throwable {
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
                for (int i = 0; i < 3_000; i++) caller(args[1], 0);
                caller(args[1], 16);
                System.out.println("survived");
            }
            case "attach" -> {
                System.out.println(attach(0));
                attach(16);
            }
            default -> {
                int[] a = new int[37], c = new int[37];
                for (int i = 0; i < a.length; i++) a[i] = i;
                for (int i = 0; i < 2_000; i++) add(a, c, c);
                for (int i = 0; i < 2_000; i++) addTwice(a, c);
                System.out.println(c[36]);
            }
        }
    }

    /** Asks every thread of the process, the VM's own included. 0 means that they differ. */
    static native int lengthOfAllThreads();
}
