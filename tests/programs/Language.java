import java.lang.annotation.*;
import java.lang.invoke.*;
import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.*;
import java.util.stream.*;

/** What the VM does for the class library: reflection, arrays, exceptions, method handles, loaders and monitors. */
public class Language {
    @Retention(RetentionPolicy.RUNTIME)
    @interface Note {
        String value() default "plain";
        long[] numbers() default {1, 2};
    }

    sealed interface Figure permits Point, Line {}
    @Note("point") record Point(@Note int x, List<String> names) implements Figure {}
    record Line(Point from) implements Figure {}

    static class Broken {
        static int value = 1 / Integer.parseInt("0");
    }

    static class Plain {
        static int count;
        private volatile long total;

        protected <T extends Number> long add(@Note long amount, T more) throws IllegalStateException {
            return total += amount / more.longValue();
        }
    }

    static void show(Callable<?> action) {
        try {
            System.out.println(Arrays.deepToString(new Object[] {action.call()}));
        } catch (Throwable e) {
            System.out.println(e + " caused by " + e.getCause());
        }
    }

    static Object copy(Object from, int start, Object to, int count) {
        System.arraycopy(from, start, to, 1, count);
        return to;
    }

    static void reflection() throws Exception {
        Method add = Plain.class.getDeclaredMethod("add", long.class, Number.class);
        show(() -> add.toGenericString() + Arrays.deepToString(add.getParameterAnnotations()).length());
        show(() -> add.invoke(new Plain(), 'a', 2));
        show(() -> add.invoke(new Plain(), 1, 0));
        show(() -> Point.class.getAnnotation(Note.class).numbers());
        show(() -> Point.class.getRecordComponents()[1].getGenericType() + " " + Point.class.getRecordComponents()[0].getAccessor());
        show(() -> Point.class.getDeclaredConstructors()[0].newInstance(3, List.of("a")));
        show(() -> Point.class.getDeclaredConstructors()[0].getParameters());
        show(() -> Figure.class.getPermittedSubclasses());
        show(() -> Stream.of(Language.class.getDeclaredClasses()).map(Class::getSimpleName).sorted().toList());
        show(() -> new Object() {}.getClass().getEnclosingClass() + " " + Point.class.getNestHost() + " " + int[][].class.getModifiers());
        show(() -> Proxy.newProxyInstance(null, new Class<?>[] {Comparable.class}, (proxy, method, all) -> method.getName()).toString());
        show(() -> Class.forName("[[Ljava.lang.String;") + " " + Class.forName("no.Such"));
        show(() -> Broken.value);
        show(() -> Class.forName("Language$Broken", false, Language.class.getClassLoader()));
        show(() -> new java.net.URLClassLoader(new java.net.URL[] {new java.io.File("./").toURI().toURL()}, null)
                .loadClass("Language$Plain") == Plain.class);
    }

    static void arrays() {
        show(() -> Array.newInstance(int.class, 2, 3));
        show(() -> Array.getDouble(new char[] {'a'}, 0));
        show(() -> Array.getInt(new long[1], 0));
        show(() -> Array.newInstance(void.class, 1));
        show(() -> copy(new short[] {1, 2, 3}, 1, new short[4], 2));
        show(() -> copy(new Object[] {"a", 1}, 0, new String[3], 2));
        show(() -> copy(new int[2], 0, new long[3], 1));
        show(() -> copy(new int[2], 1, new int[9], 2));
        show(() -> copy(new String[2], -1, new String[9], 2));
        show(() -> copy("text", 0, new int[1], 0));
        show(() -> (new int[2])[2]);
        show(() -> (Runnable) (Object) "text");
    }

    static void handles() throws Throwable {
        MethodHandles.Lookup lookup = MethodHandles.lookup();
        MethodHandle concat = lookup.findVirtual(String.class, "concat", MethodType.methodType(String.class, String.class));
        VarHandle total = lookup.findVarHandle(Plain.class, "total", long.class);
        VarHandle count = lookup.findStaticVarHandle(Plain.class, "count", int.class);
        Plain plain = new Plain();
        int length = 0;
        for (int i = 0; i < 300; i++) {
            length += ((String) concat.bindTo("a" + i).invokeExact("b")).length();
            total.getAndAdd(plain, (long) i);
            count.compareAndSet(i, i + 1);
        }
        System.out.println(length + " " + plain.total + " " + Plain.count);
        show(() -> IntStream.range(0, 500).boxed().collect(Collectors.groupingBy(i -> i % 3, Collectors.summingLong(i -> i))));
        show(() -> StackWalker.getInstance().walk(frames -> frames.map(StackWalker.StackFrame::getMethodName).skip(1).toList()));
        show(() -> new Throwable().getStackTrace()[1]);
    }

    static int turn;

    static void monitors() throws Exception {
        Object lock = new Object();
        AtomicLong sum = new AtomicLong();
        List<Thread> threads = IntStream.range(0, 3).mapToObj(me -> new Thread(() -> {
            for (int i = 0; i < 200; i++) {
                synchronized (lock) {
                    try {
                        while (turn % 3 != me) lock.wait();
                    } catch (InterruptedException e) {
                        throw new AssertionError(e);
                    }
                    sum.addAndGet(turn++ * me);
                    lock.notifyAll();
                }
            }
        })).toList();
        threads.forEach(Thread::start);
        for (Thread thread : threads) thread.join();
        System.out.println(sum + " " + threads.get(0).getState());
        show(() -> { lock.notify(); return null; });
        show(() -> { Thread.currentThread().interrupt(); Thread.sleep(60_000); return null; });
    }

    public static void main(String[] args) throws Throwable {
        reflection();
        arrays();
        handles();
        monitors();
    }
}
