package arrays;

/** Arrays that hold their values themselves. It needs a JDK with value classes. */
public class Flat extends Accesses {
    value record Sample(short left, short right) {}

    /** Loading this class makes a flat array exist. */
    static final Object[] WITNESS = new Flat().filled(1);

    @Override
    Object[] filled(int length) {
        Sample[] samples = new Sample[length];
        for (int i = 0; i < length; i++) samples[i] = new Sample((short) i, (short) -i);
        return samples;
    }
}
