/** Stands in for the constructor of Object. */
class Base {
    void constructor() {}
    static void opaque(Object escapes) {}
    static native int opaqueInt();
}

class Box {
    int value;
    Box next;
    volatile int flag;

    Box(int value) { this.value = value; }
    int get() { return value; }
    synchronized void add(int more) { value += more; }
    boolean isWithin(int low, int high) { return value >= low && value < high; }
}

class Shape { int sides() { return 0; } }
class Square extends Shape { @Override int sides() { return 4; } }

class Build {
    static int inlinesTheSoleTarget(Box box) { return box.get(); }
    static int dispatchesWhenOverridden(Shape shape) { return shape.sides(); }
    static int usesACastToBind(Shape shape) { return ((Square) shape).sides(); }
    static int foldsConstants(int x) { int a = 6, b = 7; return (x + a) + b - (x ^ x); }
    static boolean comparesFloatsDirectly(float a, float b) { return !(a < b); }
    static int trappedChecksThrow(int[] a, int i) { return a[i]; }

    static int leavesHandlersOut() {
        try { return Base.opaqueInt(); } catch (RuntimeException e) { return -1; }
    }

    static int trappedHandlersAreCompiled(Box box) {
        try {
            synchronized (box) { return Base.opaqueInt(); }
        } catch (RuntimeException e) {
            return -1;
        }
    }

    static int denseSwitchIsATable(int key) {
        switch (key) {
            case 1: return 10;
            case 2: return 21;
            case 3: return 32;
            case 5: return 43;
            case 6: return 54;
            default: return 0;
        }
    }
}

class Values {
    static int loadsOnce(Box box) { return box.value + box.value; }
    static int forwardsAStore(Box box, int x) { box.value = x; return box.value; }
    static int narrowsAForwardedStore(byte[] a, int x) { a[0] = (byte) x; return a[0]; }
    static int reloadsAfterAnAliasedStore(Box a, Box b) { int x = a.value; b.value = 1; return x + a.value; }
    static int reloadsAfterAVolatileLoad(Box box) { return box.value + box.flag + box.value; }
    static int reloadsAfterACall(Box box) { return box.value + Base.opaqueInt() + box.value; }
    static int dropsATestedBound(int[] a, int i) { return i >= 0 && i < a.length ? a[i] : 0; }
    static int keepsAHalfTestedBound(int[] a, int i) { return i < a.length ? a[i] : 0; }
    static int dropsAMaskedBound(int[] a, int hash) { return a.length > 0 ? a[hash & (a.length - 1)] : 0; }
}

class Branches {
    static void threadsABooleanResult(Box box) { if (box.isWithin(1, 9)) Base.opaque(box); }
    static int findsAMaximum(int a, int b) { int larger = a > b ? a : b; return larger + 1; }
    static float leavesFloatsAlone(float a, float b) { float larger = a > b ? a : b; return larger + 1; }
}

class Escape {
    static int removesALockedObject(int x) { Box box = new Box(x); box.add(2); return box.get(); }
    static int describesItForDeoptimization(int x, int y) { Box box = new Box(x); int q = 7 / y; return box.value + q; }
    static int removesNestedObjects(int x) { Box outer = new Box(1); outer.next = new Box(x); return outer.next.value; }
    static int removesASmallArray(int x) { int[] pair = {x, 2}; return pair[0] * pair[1]; }
    static int keepsAnArgument(int x) { Box box = new Box(x); Base.opaque(box); return box.value; }

    static int removesMergedObjects(int x) { Box box = x > 0 ? new Box(x) : new Box(7); return box.value; }

    static int keepsAnObjectWithTwoNames(int x) {
        Box first = new Box(x), second = x > 0 ? first : new Box(7);
        second.value++;
        return first.value;
    }

    static int removesAnObjectOfEachTrip(int n) {
        Box sum = new Box(0);
        for (int i = 0; i < n; i++) if (i != 5) sum = new Box(sum.value + i);
        return sum.value;
    }

    static int carriesAFieldRoundALoop(int n) {
        Box sum = new Box(0);
        for (int i = 0; i < n; i++) sum.value += i;
        return sum.value;
    }
}

class Invariants {
    static int hoistsALoadAndItsCheck(Box box, int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) sum += box.value * 3;
        return sum;
    }

    static int keepsALoadUnderItsTest(Box box, int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) if (box != null) sum += box.value;
        return sum;
    }

    static int keepsADivision(int a, int b, int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) if (b != 0) sum += a / b;
        return sum;
    }

    static void keepsAWrittenField(Box a, Box b, int n) {
        for (int i = 0; i < n; i++) b.value = a.value + 1;
    }
}

class RangeChecks {
    static void checksBothEndsOnce(int[] a, int[] b, int offset, int n) {
        for (int i = 0; i < n; i++) a[i] = b[i + offset];
    }

    static int keepsAnIndirectIndex(int[] a, int[] index) {
        int sum = 0;
        for (int i = 0; i < index.length; i++) sum += a[index[i]];
        return sum;
    }

    static void trappedKeepsItsChecks(int[] a, int n) {
        for (int i = n; i > 0; i -= 2) a[i] = 0;
    }

    static long nests(int[][] rows, int n) {
        long sum = 0;
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) sum += rows[i][j];
        return sum;
    }
}

class StripMine {
    static int dropsThePollOfAShortLoop(int x) {
        for (int i = 0; i < 100; i++) x = x * x + i;
        return x;
    }

    static long keepsThePollOfAnUncountedLoop(long x) {
        while (x > 1) x = x * 3 >> 2;
        return x;
    }
}

class Barriers {
    static void marksTheRangeOnce(Object item) {
        Object[] to = new Object[100];
        for (int i = 0; i < 100; i++) to[i] = item;
    }

    static void keepsBarriersAcrossAllocation() {
        Object[] to = new Object[100];
        for (int i = 0; i < 100; i++) to[i] = new Box(i);
    }
}

class Selects {
    static int choosesWithoutABranch(int a, int b) { int x = a < 0 ? b + 1 : b * a; return x + 2; }
    static int keepsALoadUnderItsBranch(Box box) { int x = box != null ? box.value : 0; return x + 2; }
}

class Unroll {
    static int keepsALoopWithACall(int x) {
        for (int i = 0; i < 100; i++) x += Base.opaqueInt();
        return x;
    }

    static void doesTwoTripsAtATime(int[] a) {
        for (int i = 0; i < 101; i++) a[i] = i;
    }
}

class Lower {
    static Object[] dropsBarriersOfANewArrayAcrossBranches(Object item, boolean first) {
        Object[] pair = new Object[2];
        if (first) pair[0] = item;
        else pair[1] = item;
        return pair;
    }

    static int[] dropsTheBarrierOfASecondStoreUntilASafepoint(Object[] to, int[] counts) {
        to[0] = to[3];
        counts[0]++;
        to[0] = to[1];
        int[] made = new int[counts[0]];
        to[0] = to[2];
        return made;
    }

    static int dividesByMultiplying(int x) { return x / 10; }
    static long takesARemainderByShifting(long x) { return x % 8; }
    static int multipliesByAdding(int x) { return x * 9; }
    static int foldsAnIndexIntoTheAddress(int[] a, int i) { return a[i - 1] + a[2]; }
    static Box initializesWithoutABarrier(Box next) { Box box = new Box(0); box.next = next; return box; }

    static double spillsAroundCalls(int a, int b, int c, int d, int e, int f, int g, long h, double x, Box box) {
        for (int i = 0; i < a; i++) {
            b += c * d; c ^= e + f; d -= g * i; e += b; f += c; g += d; h += b * c + d * e + f * g;
            if (h == 0) x += Base.opaqueInt();
        }
        return x + h + box.value;
    }
}

class Vectorize {
    static void adds(int[] a, int[] b, int[] c) {
        for (int i = 0; i < c.length; i++) c[i] = a[i] + b[i];
    }

    static void keepsARecurrence(short[] a) {
        for (int i = 1; i < a.length; i++) a[i] += a[i - 1];
    }
}
