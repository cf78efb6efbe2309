/** Misuses JNI in the way that the argument names. */
public class Misuse {
    long wide;

    static native void keep(Object object);
    static native void misuse(String how, Misuse object, int[] numbers);
    static native void missing();

    public static void main(String[] args) {
        System.loadLibrary("Misuse");
        keep(new Object());
        if (args[0].equals("missing")) missing();
        misuse(args[0], new Misuse(), new int[4]);
    }
}
