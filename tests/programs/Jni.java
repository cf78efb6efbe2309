import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** Has Jni.c call every JNI function, and prints what each gave. */
public class Jni {
    boolean fZ; byte fB; char fC; short fS; int fI; long fJ; float fF; double fD; Object fL;
    static boolean sZ; static byte sB; static char sC; static short sS; static int sI; static long sJ;
    static float sF; static double sD; static Object sL;

    Jni() {}

    /** More of each kind of argument than either CPU has registers for. */
    Jni(boolean z, byte b, char c, short s, int i, long j, float f, double d, Object l, int i2, long j2, float f2,
            double d2, double d3, double d4, double d5, double d6, float f3, double d7, byte b2) {
        say(Arrays.toString(new Object[] {z, b, (int) c, s, i, j, f, d, l, i2, j2, f2, d2, d3, d4, d5, d6, f3, d7, b2}));
    }

    boolean mZ(int i, float f) { return i > f; }
    byte mB(int i, float f) { return (byte) (i * f); }
    char mC(int i, float f) { return (char) (i * f); }
    short mS(int i, float f) { return (short) (i * f); }
    int mI(int i, float f) { return (int) (i * f); }
    long mJ(int i, float f) { return (long) (i * f) << 20; }
    float mF(int i, float f) { return i * f; }
    double mD(int i, float f) { return i / (double) f; }
    Object mL(int i, float f) { return i + " " + f; }
    void mV(int i, float f) { say("mV " + i); }
    static boolean smZ(int i, float f) { return i < f; }
    static byte smB(int i, float f) { return (byte) -i; }
    static char smC(int i, float f) { return (char) -i; }
    static short smS(int i, float f) { return (short) -i; }
    static int smI(int i, float f) { return -i; }
    static long smJ(int i, float f) { return (long) i << 33; }
    static float smF(int i, float f) { return -f; }
    static double smD(int i, float f) { return f / 3.0; }
    static Object smL(int i, float f) { return null; }
    static void smV(int i, float f) { say("smV " + f); }

    static class Sub extends Jni {
        @Override int mI(int i, float f) { return 42; }
    }

    static class Defined {}

    static void say(Object what) { System.out.println(what); }
    static void collect() { System.gc(); }
    static int fail() { throw new IllegalStateException("from Java"); }
    static String where() { return Thread.currentThread().getName() + " " + Thread.currentThread().isDaemon(); }

    static native void calls(Jni receiver);
    static native void fields(Jni receiver);
    static native void arrays();
    static native void strings(String latin1, String wide);
    static native void references(Object object);
    static native void exceptions();
    static native void reflection(Method method, Field field, byte[] classFile, ClassLoader loader);
    static native void buffers(ByteBuffer direct, ByteBuffer heap);
    static native void threads();
    static native void unregister();
    static native int registered(int x);
    static native int over(int x);
    static native int over(int[] x, String y);
    native synchronized boolean holdsLock();
    static native boolean wideTrue();
    static native byte narrow(int x);
    static native double many(int a, float b, long c, double d, Object e, byte f, short g, char h, boolean i, int j,
            float k, float l, float m, float n, float o, float p, float q, double r, long s, Object t);

    public static void main(String[] args) throws Exception {
        System.loadLibrary("Jni");
        calls(new Sub());
        fields(new Jni());
        arrays();
        strings("caf\u00e9\0!", "\u03b1\ud83d\ude00z");
        references(new StringBuilder("kept"));
        try {
            exceptions();
        } catch (ArithmeticException e) {
            say(e + " in " + e.getStackTrace()[0].getMethodName());
        }
        byte[] classFile = Files.readAllBytes(Path.of("Jni$Defined.class"));
        reflection(Jni.class.getDeclaredMethod("fail"), Jni.class.getDeclaredField("fJ"), classFile, new ClassLoader(null) {});
        buffers(ByteBuffer.allocateDirect(24).put(3, (byte) 9), ByteBuffer.allocate(8));
        threads();
        double sum = 0;
        for (int i = 0; i < 30_000; i++) {
            sum += many(i, 2, 3, 4, args, (byte) -6, (short) -7, '\uffff', true, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, null);
            sum += narrow(i) + over(i) + over(null, "") + registered(i) + (wideTrue() == new Jni().holdsLock() ? 1 : 0);
        }
        say(sum);
        unregister();
        try {
            registered(1);
        } catch (UnsatisfiedLinkError e) {
            say(e.getMessage().split(":")[0]);
        }
    }
}
