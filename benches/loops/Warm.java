import java.net.URL;
import java.net.URLClassLoader;
import java.lang.reflect.Method;

/**
 * Calls each kernel, given as {@code Family.kernel(argument)}, until it is compiled, and prints its checksum. All run in
 * one process, which suits an emulator, and a look at their code.
 */
public final class Warm {
    public static void main(String[] args) throws Exception {
        URL[] classes = {Warm.class.getProtectionDomain().getCodeSource().getLocation()};
        for (String name : args) {
            String[] words = name.split("[.()]");
            System.setProperty("arg", words[2]);
            Class<?> family = new URLClassLoader(classes, null).loadClass(words[0]);
            Method kernel = method(family, words[1]), reset = method(family, "reset");
            reset.invoke(null);
            int calls = Math.abs(Integer.parseInt(words[2])) > 100_000 ? 1 : Integer.getInteger("calls", 400);
            for (int call = 0; call < calls; call++) kernel.invoke(null);
            reset.invoke(null);
            System.out.println(name + " " + (31 * (long) kernel.invoke(null) + (long) method(family, "digest").invoke(null)));
        }
    }

    private static Method method(Class<?> family, String name) throws NoSuchMethodException {
        Method method = family.getDeclaredMethod(name);
        method.setAccessible(true);
        return method;
    }
}
