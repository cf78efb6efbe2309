// Java 22
import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.lang.invoke.*;
import java.util.Arrays;

/** Downcalls and upcalls of java.lang.foreign, with the C library and Foreign.c. */
public class Foreign {
    static final Linker LINKER = Linker.nativeLinker();
    static final StructLayout MIXED = MemoryLayout.structLayout(JAVA_DOUBLE, JAVA_LONG);
    static final StructLayout LARGE = MemoryLayout.structLayout(MemoryLayout.sequenceLayout(5, JAVA_LONG));
    static final StructLayout FLOATS = MemoryLayout.structLayout(JAVA_FLOAT, JAVA_FLOAT, JAVA_FLOAT);

    static MethodHandle function(String name, FunctionDescriptor type, Linker.Option... options) {
        return LINKER.downcallHandle(SymbolLookup.loaderLookup().or(LINKER.defaultLookup()).find(name).orElseThrow(), type, options);
    }

    static MemorySegment callback(String name, FunctionDescriptor type) throws Exception {
        return LINKER.upcallStub(MethodHandles.lookup().findStatic(Foreign.class, name, type.toMethodType()), type, Arena.global());
    }

    static int compare(MemorySegment a, MemorySegment b) {
        System.gc();
        return Integer.compare(a.get(JAVA_INT, 0), b.get(JAVA_INT, 0));
    }

    static MemorySegment combine(MemorySegment mixed, MemorySegment large, float f, byte b, long c, long d, long e, long g, long h, int i) {
        MemorySegment result = Arena.global().allocate(MIXED);
        result.set(JAVA_DOUBLE, 0, mixed.get(JAVA_DOUBLE, 0) * f);
        result.set(JAVA_LONG, 8, mixed.get(JAVA_LONG, 8) + large.get(JAVA_LONG, 32) * b + c + 2 * d + 3 * e + 4 * g + 5 * h + 6 * i);
        return result;
    }

    static MemorySegment started(MemorySegment argument) {
        System.out.println("daemon " + Thread.currentThread().isDaemon() + " " + argument.address());
        return argument;
    }

    public static void main(String[] args) throws Throwable {
        System.loadLibrary("Foreign");
        Arena arena = Arena.ofAuto();
        MethodHandle pow = function("ldexpf", FunctionDescriptor.of(JAVA_FLOAT, JAVA_FLOAT, JAVA_INT));
        double sum = 0;
        for (int i = 0; i < 20_000; i++) sum += (float) pow.invokeExact(1.5f, i & 7);
        System.out.println(sum);

        MemorySegment text = arena.allocate(64);
        function("snprintf", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_LONG, ADDRESS, JAVA_INT, JAVA_DOUBLE), Linker.Option.firstVariadicArg(3))
                .invoke(text, 64L, arena.allocateFrom("%d %.2f"), -7, 2.5);
        System.out.println(text.getString(0));

        MemorySegment state = arena.allocate(Linker.Option.captureStateLayout());
        function("close", FunctionDescriptor.of(JAVA_INT, JAVA_INT), Linker.Option.captureCallState("errno")).invoke(state, -1);
        System.out.println(state.get(JAVA_INT, 0));

        byte[] bytes = new byte[6];
        function("memset", FunctionDescriptor.ofVoid(ADDRESS, JAVA_INT, JAVA_LONG), Linker.Option.critical(true))
                .invoke(MemorySegment.ofArray(bytes).asSlice(2), 9, 3L);
        System.out.println(Arrays.toString(bytes));

        MemorySegment numbers = arena.allocateFrom(JAVA_INT, 3, -1, 2);
        AddressLayout pointer = ADDRESS.withTargetLayout(JAVA_INT);
        function("qsort", FunctionDescriptor.ofVoid(ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS))
                .invoke(numbers, 3L, 4L, callback("compare", FunctionDescriptor.of(JAVA_INT, pointer, pointer)));
        System.out.println(Arrays.toString(numbers.toArray(JAVA_INT)));

        FunctionDescriptor wide = FunctionDescriptor.of(MIXED, MIXED, LARGE, JAVA_FLOAT, JAVA_BYTE, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_INT);
        MemorySegment mixed = arena.allocate(MIXED), large = arena.allocateFrom(JAVA_LONG, 1, 2, 3, 4, 5);
        mixed.set(JAVA_DOUBLE, 0, 1.25);
        mixed.set(JAVA_LONG, 8, 1000);
        MemorySegment result = (MemorySegment) function("relay", wide.appendArgumentLayouts(ADDRESS))
                .invoke(arena, mixed, large, 4f, (byte) -2, 1L, 2L, 3L, 4L, 5L, -6, callback("combine", wide));
        System.out.println(result.get(JAVA_DOUBLE, 0) + " " + result.get(JAVA_LONG, 8));
        result = (MemorySegment) function("spread", FunctionDescriptor.of(FLOATS, JAVA_FLOAT)).invoke(arena, 2f);
        System.out.println(Arrays.toString(result.toArray(JAVA_FLOAT)));
        function("on_new_thread", FunctionDescriptor.ofVoid(ADDRESS)).invoke(callback("started", FunctionDescriptor.of(ADDRESS, ADDRESS)));
    }
}
