import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.lang.invoke.*;
import java.util.Arrays;

/** Foreign calls and loops over segments. Prints the nanoseconds for each operation of the case that is named. */
public class Calls {
    static { System.loadLibrary("calls"); }

    static final int BATCH = 1000;
    static final StructLayout PAIR = MemoryLayout.structLayout(JAVA_DOUBLE, JAVA_LONG);
    static final FunctionDescriptor INT_TO_INT = FunctionDescriptor.of(JAVA_INT, JAVA_INT);
    static final MethodHandle NOTHING = link("nothing", FunctionDescriptor.ofVoid());
    static final MethodHandle MIX = link("mix", FunctionDescriptor.of(
            JAVA_DOUBLE, JAVA_INT, JAVA_LONG, JAVA_DOUBLE, JAVA_INT, JAVA_FLOAT, JAVA_LONG, JAVA_INT, JAVA_INT));
    static final MethodHandle FIRST = link("first", FunctionDescriptor.of(JAVA_INT, ADDRESS));
    static final MethodHandle CRITICAL = link("first", FunctionDescriptor.of(JAVA_INT, ADDRESS), Linker.Option.critical(true));
    static final MethodHandle FAILING = link("failing", INT_TO_INT, Linker.Option.captureCallState("errno"));
    static final MethodHandle SWAP = link("swap", FunctionDescriptor.of(PAIR, PAIR));
    static final MethodHandle REPEAT = link("repeat", FunctionDescriptor.of(JAVA_LONG, ADDRESS, JAVA_INT));

    interface Case {
        long batch() throws Throwable;
    }

    static MethodHandle link(String name, FunctionDescriptor type, Linker.Option... options) {
        return Linker.nativeLinker().downcallHandle(SymbolLookup.loaderLookup().findOrThrow(name), type, options);
    }

    static int increment(int value) {
        return value + 1;
    }

    static Case named(String name, Arena arena) throws Exception {
        MemorySegment memory = arena.allocate(JAVA_INT, BATCH), other = arena.allocate(JAVA_INT, BATCH);
        MemorySegment heap = MemorySegment.ofArray(new int[4]);
        SegmentAllocator reused = SegmentAllocator.prefixAllocator(other);
        MethodHandle increment = MethodHandles.lookup().findStatic(Calls.class, "increment", INT_TO_INT.toMethodType());
        MemorySegment callback = Linker.nativeLinker().upcallStub(increment, INT_TO_INT, arena);
        return switch (name) {
            case "empty" -> () -> { for (int i = 0; i < BATCH; i++) NOTHING.invokeExact(); return 0; };
            case "arguments" -> () -> { double s = 0; for (int i = 0; i < BATCH; i++) s += (double) MIX.invokeExact(i, 2L, 3.5, 4, 5.5f, 6L, 7, i); return (long) s; };
            case "pointer" -> () -> { long s = 0; for (int i = 0; i < BATCH; i++) s += (int) FIRST.invokeExact(memory); return s; };
            case "critical" -> () -> { long s = 0; for (int i = 0; i < BATCH; i++) s += (int) CRITICAL.invokeExact(heap); return s; };
            case "errno" -> () -> { long s = 0; for (int i = 0; i < BATCH; i++) s += (int) FAILING.invokeExact(memory, i); return s; };
            case "structure" -> () -> { long s = 0; for (int i = 0; i < BATCH; i++) s += ((MemorySegment) SWAP.invokeExact(reused, memory)).get(JAVA_LONG, 8); return s; };
            case "upcall" -> () -> (long) REPEAT.invokeExact(callback, BATCH);
            case "segmentSum" -> () -> { int s = 0; for (int i = 0; i < BATCH; i++) s += memory.getAtIndex(JAVA_INT, i); return s; };
            case "segmentScale" -> () -> { for (long i = 0; i < BATCH; i++) other.setAtIndex(JAVA_INT, i, 3 * memory.getAtIndex(JAVA_INT, i)); return 0; };
            default -> throw new IllegalArgumentException(name);
        };
    }

    /** The median of the last five of fifteen windows of 100 ms. */
    public static void main(String[] args) throws Throwable {
        Case chosen = named(args[0], Arena.ofConfined());
        double[] windows = new double[15];
        for (int w = 0; w < windows.length; w++) {
            long start = System.nanoTime(), batches = 0, elapsed;
            do {
                for (int i = 0; i < 20; i++, batches++) chosen.batch();
            } while ((elapsed = System.nanoTime() - start) < 100_000_000);
            windows[w] = (double) elapsed / batches / BATCH;
        }
        Arrays.sort(windows, 10, 15);
        System.out.printf(java.util.Locale.ROOT, "%.3f%n", windows[12]);
    }
}
