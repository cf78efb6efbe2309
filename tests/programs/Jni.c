#include <jni.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define J(function, ...) (*env)->function(env __VA_OPT__(,) __VA_ARGS__)
#define NATIVE(type, name, ...) JNIEXPORT type JNICALL Java_Jni_##name(JNIEnv *env, jclass cls, ##__VA_ARGS__)
#define PRIMITIVES(X) \
    X(Boolean, jboolean, "Z") X(Byte, jbyte, "B") X(Char, jchar, "C") X(Short, jshort, "S") \
    X(Int, jint, "I") X(Long, jlong, "J") X(Float, jfloat, "F") X(Double, jdouble, "D")

static JavaVM *vm;
static jclass self;

static void show(JNIEnv *env, jobject object) {
    J(CallStaticVoidMethod, self, J(GetStaticMethodID, self, "say", "(Ljava/lang/Object;)V"), object);
}

static void say(JNIEnv *env, const char *format, ...) {
    char line[256];
    va_list list;
    va_start(list, format);
    vsnprintf(line, sizeof line, format, list);
    va_end(list);
    show(env, J(NewStringUTF, line));
}

/* Prints the class of the pending exception, and clears it. */
static void caught(JNIEnv *env) {
    jthrowable exception = J(ExceptionOccurred);
    J(ExceptionClear);
    show(env, exception ? J(GetObjectClass, exception) : NULL);
}

static void collect(JNIEnv *env) {
    J(CallStaticVoidMethod, self, J(GetStaticMethodID, self, "collect", "()V"));
}

static jint registered(JNIEnv *env, jclass cls, jint x) { return x ^ 5; }

JNIEXPORT jint JNI_OnLoad(JavaVM *loading, void *reserved) {
    JNIEnv *env;
    (*loading)->GetEnv(loading, (void **) &env, JNI_VERSION_1_8);
    J(GetJavaVM, &vm);
    self = J(NewGlobalRef, J(FindClass, "Jni"));
    JNINativeMethod methods[] = {{"registered", "(I)I", registered}, {"fail", "()I", registered}};
    say(env, "loaded %d %x %d", vm == loading, J(GetVersion), J(RegisterNatives, self, methods, 1));
    jint refused = J(RegisterNatives, self, methods + 1, 1);
    caught(env);
    say(env, "%d", refused);
    return JNI_VERSION_1_8;
}

/* Calls a method in all nine ways, passing each result through SHOW. */
#define CALLS(Name, descriptor, letter, SHOW) \
    static void call##Name(JNIEnv *env, jobject o, ...) { \
        jmethodID m = J(GetMethodID, self, "m" letter, "(IF)" descriptor); \
        jmethodID s = J(GetStaticMethodID, self, "sm" letter, "(IF)" descriptor); \
        jvalue values[2] = {{.i = 300}, {.f = 2.5f}}; \
        va_list a, b, c; \
        va_start(a, o); va_copy(b, a); va_copy(c, a); \
        SHOW(J(Call##Name##Method, o, m, 100, 1.5f)); \
        SHOW(J(Call##Name##MethodV, o, m, a)); \
        SHOW(J(Call##Name##MethodA, o, m, values)); \
        SHOW(J(CallNonvirtual##Name##Method, o, self, m, 100, 1.5f)); \
        SHOW(J(CallNonvirtual##Name##MethodV, o, self, m, b)); \
        SHOW(J(CallNonvirtual##Name##MethodA, o, self, m, values)); \
        SHOW(J(CallStatic##Name##Method, self, s, 100, 1.5f)); \
        SHOW(J(CallStatic##Name##MethodV, self, s, c)); \
        SHOW(J(CallStatic##Name##MethodA, self, s, values)); \
        va_end(a); va_end(b); va_end(c); \
    }
#define NUMBER(value) say(env, "%s %.17g", __func__, (double) (value))
#define OBJECT(value) show(env, value)
#define NOTHING(value) value
#define PRIMITIVE_CALLS(Name, type, letter) CALLS(Name, letter, letter, NUMBER)
PRIMITIVES(PRIMITIVE_CALLS)
CALLS(Object, "Ljava/lang/Object;", "L", OBJECT)
CALLS(Void, "V", "V", NOTHING)

static jobject construct(JNIEnv *env, jmethodID constructor, ...) {
    va_list list;
    va_start(list, constructor);
    jobject object = J(NewObjectV, self, constructor, list);
    va_end(list);
    return object;
}

NATIVE(void, calls, jobject o) {
#define CALL(Name, ...) call##Name(env, o, -200, 3.5f);
    PRIMITIVES(CALL) CALL(Object) CALL(Void)
    jmethodID wide = J(GetMethodID, cls, "<init>", "(ZBCSIJFDLjava/lang/Object;IJFDDDDDFDB)V");
#define MANY 1, -2, 65535, -4, 5, (jlong) 6 << 40, 7.5f, 8.25, cls, 10, (jlong) -11, 12.f, 13., 14., 15., 16., 17., 18.f, 19., -20
    jobject made[] = {J(NewObject, cls, wide, MANY), construct(env, wide, MANY),
        J(NewObjectA, cls, J(GetMethodID, cls, "<init>", "()V"), NULL), J(AllocObject, cls)};
    for (int i = 0; i < 4; i++) show(env, J(GetObjectClass, made[i]));
    jclass text = J(FindClass, "java/lang/CharSequence");
    NUMBER(J(CallIntMethod, J(NewStringUTF, "four"), J(GetMethodID, text, "length", "()I")));
    J(AllocObject, text); caught(env);
    J(GetMethodID, cls, "smI", "(IF)I"); caught(env);
    J(GetStaticMethodID, cls, "absent", "()V"); caught(env);
    J(GetMethodID, J(GetObjectClass, o), "<init>", "(ZBCSIJFDLjava/lang/Object;IJFDDDDDFDB)V"); caught(env);
}

NATIVE(void, fields, jobject o) {
#define FIELD(Name, descriptor, letter, value, SHOW) { \
        jfieldID f = J(GetFieldID, cls, "f" letter, descriptor), s = J(GetStaticFieldID, cls, "s" letter, descriptor); \
        J(Set##Name##Field, o, f, value); \
        J(SetStatic##Name##Field, cls, s, value); \
        SHOW(J(Get##Name##Field, o, f)); \
        SHOW(J(GetStatic##Name##Field, cls, s)); \
    }
#define PRIMITIVE_FIELD(Name, type, letter) FIELD(Name, letter, letter, (type) -123456789013LL, NUMBER)
    PRIMITIVES(PRIMITIVE_FIELD)
    FIELD(Object, "Ljava/lang/Object;", "L", cls, OBJECT)
    J(GetFieldID, cls, "sI", "I"); caught(env);
    J(GetStaticFieldID, cls, "sI", "J"); caught(env);
}

NATIVE(void, arrays) {
#define ARRAY(Name, type, letter) { \
        type##Array array = J(New##Name##Array, 5); \
        type values[5] = {1, 0, 1}; \
        J(Set##Name##ArrayRegion, array, 2, 3, values); \
        type *elements = J(Get##Name##ArrayElements, array, NULL); \
        elements[0] = elements[2]; \
        J(Release##Name##ArrayElements, array, elements, JNI_COMMIT); \
        elements[1] = 1; \
        J(Release##Name##ArrayElements, array, elements, JNI_ABORT); \
        elements = J(GetPrimitiveArrayCritical, array, NULL); \
        elements[3] = 1; \
        J(ReleasePrimitiveArrayCritical, array, elements, 0); \
        J(Get##Name##ArrayRegion, array, 0, 5, values); \
        say(env, letter " %d: %d%d%d%d%d", J(GetArrayLength, array), (int) values[0], (int) values[1], (int) values[2], \
            (int) values[3], (int) values[4]); \
        J(Get##Name##ArrayRegion, array, 3, 3, values); caught(env); \
        J(Set##Name##ArrayRegion, array, 1, -1, values); caught(env); \
    }
    PRIMITIVES(ARRAY)
    jobjectArray strings = J(NewObjectArray, 2, J(FindClass, "java/lang/String"), J(NewStringUTF, "initial"));
    J(SetObjectArrayElement, strings, 0, NULL);
    show(env, J(GetObjectArrayElement, strings, 0));
    show(env, J(GetObjectArrayElement, strings, 1));
    J(GetObjectArrayElement, strings, 2); caught(env);
    J(SetObjectArrayElement, strings, 0, cls); caught(env);
    J(NewIntArray, -1); caught(env);
}

static void string(JNIEnv *env, jstring s) {
    jsize length = J(GetStringLength, s);
    const jchar *chars = J(GetStringChars, s, NULL);
    const char *utf = J(GetStringUTFChars, s, NULL);
    jchar units[2];
    char bytes[16];
    memset(bytes, 'x', sizeof bytes);
    J(GetStringRegion, s, 1, 2, units);
    J(GetStringUTFRegion, s, 2, 2, bytes);
    const jchar *critical = J(GetStringCritical, s, NULL);
    int same = memcmp(critical, chars, 2 * length) == 0;
    J(ReleaseStringCritical, s, critical);
    say(env, "%d %d %zu %x %x %zu %d", length, J(GetStringUTFLength, s), strlen(utf), units[0], units[1], strlen(bytes), same);
    jmethodID equals = J(GetMethodID, J(GetObjectClass, s), "equals", "(Ljava/lang/Object;)Z");
    NUMBER(J(CallBooleanMethod, s, equals, J(NewString, chars, length)));
    NUMBER(J(CallBooleanMethod, s, equals, J(NewStringUTF, utf)));
    J(ReleaseStringChars, s, chars);
    J(ReleaseStringUTFChars, s, utf);
    J(GetStringRegion, s, length, 1, units); caught(env);
#ifdef JNI_VERSION_24
    if (J(GetVersion) >= JNI_VERSION_24) NUMBER(J(GetStringUTFLengthAsLong, s));
#endif
}

NATIVE(void, strings, jstring latin1, jstring wide) {
    string(env, latin1);
    string(env, wide);
}

NATIVE(void, references, jobject kept) {
    jobject global = J(NewGlobalRef, kept), weak = J(NewWeakGlobalRef, kept), doomed = J(AllocObject, cls);
    jobject dead = J(NewWeakGlobalRef, doomed);
    J(DeleteLocalRef, doomed);
    say(env, "%d %d", J(EnsureLocalCapacity, 100), J(PushLocalFrame, 4));
    jobject survivor = J(PopLocalFrame, J(NewStringUTF, "survivor"));
    for (int i = 0; i < 200000; i++) J(DeleteLocalRef, J(NewLocalRef, weak));
    collect(env);
    show(env, survivor);
    show(env, global);
    show(env, J(NewLocalRef, dead));
    say(env, "%d %d %d", J(IsSameObject, weak, global), J(IsSameObject, dead, NULL), J(IsSameObject, kept, NULL));
    say(env, "%d %d %d %d", J(GetObjectRefType, survivor), J(GetObjectRefType, global), J(GetObjectRefType, weak), J(GetObjectRefType, NULL));
    say(env, "%d", J(MonitorEnter, global));
    say(env, "%d", J(MonitorExit, kept));
    jint unowned = J(MonitorExit, kept);
    caught(env);
    NUMBER(unowned < 0);
    J(DeleteGlobalRef, global);
    J(DeleteWeakGlobalRef, weak);
    J(DeleteWeakGlobalRef, dead);
}

NATIVE(void, exceptions) {
    J(CallStaticIntMethod, cls, J(GetStaticMethodID, cls, "fail", "()I"));
    jboolean pending = J(ExceptionCheck);
    jthrowable exception = J(ExceptionOccurred);
    J(ExceptionDescribe);
    say(env, "%d %d", pending, J(ExceptionCheck));
    J(Throw, exception); caught(env);
    J(FindClass, "no/Such"); caught(env);
    J(ThrowNew, J(FindClass, "java/lang/ArithmeticException"), "from C");
}

NATIVE(void, reflection, jobject method, jobject field, jbyteArray file, jobject loader) {
    show(env, J(ToReflectedMethod, cls, J(FromReflectedMethod, method), JNI_TRUE));
    show(env, J(ToReflectedMethod, cls, J(GetMethodID, cls, "<init>", "()V"), JNI_FALSE));
    show(env, J(ToReflectedField, cls, J(FromReflectedField, field), JNI_FALSE));
    show(env, J(ToReflectedField, cls, J(GetStaticFieldID, cls, "sD", "D"), JNI_TRUE));
    jbyte *bytes = J(GetByteArrayElements, file, NULL);
    jclass defined = J(DefineClass, "Jni$Defined", loader, bytes, J(GetArrayLength, file));
    J(DefineClass, NULL, loader, bytes, 20); caught(env);
    J(ReleaseByteArrayElements, file, bytes, 0);
    jclass list = J(FindClass, "java/util/List"), object = J(GetSuperclass, defined);
    show(env, defined);
    show(env, J(GetSuperclass, list));
    show(env, J(FindClass, "[[Ljava/lang/String;"));
    show(env, J(GetModule, list));
    say(env, "%d %d %d %d", J(IsAssignableFrom, list, object), J(IsAssignableFrom, defined, J(FindClass, "Jni$Defined")),
        J(IsInstanceOf, file, list), J(IsInstanceOf, NULL, list));
#ifdef JNI_VERSION_21
    if (J(GetVersion) >= JNI_VERSION_21) NUMBER(J(IsVirtualThread, file));
#endif
}

NATIVE(void, buffers, jobject direct, jobject heap) {
    static char memory[10];
    jobject made = J(NewDirectByteBuffer, memory, sizeof memory);
    show(env, made);
    say(env, "%d %d %d %ld %ld", J(GetDirectBufferAddress, made) == memory, ((char *) J(GetDirectBufferAddress, direct))[3],
        J(GetDirectBufferAddress, heap) == NULL, (long) J(GetDirectBufferCapacity, direct), (long) J(GetDirectBufferCapacity, heap));
}

static void *attached(void *daemon) {
    JNIEnv *env;
    JavaVMAttachArgs arguments = {JNI_VERSION_1_8, "attached", NULL};
    jint before = (*vm)->GetEnv(vm, (void **) &env, JNI_VERSION_1_8);
    (daemon ? (*vm)->AttachCurrentThreadAsDaemon : (*vm)->AttachCurrentThread)(vm, (void **) &env, &arguments);
    show(env, J(CallStaticObjectMethod, self, J(GetStaticMethodID, self, "where", "()Ljava/lang/String;")));
    show(env, J(FindClass, "Jni$Sub"));
    collect(env);
    NUMBER(before);
    return (void *) (intptr_t) (*vm)->DetachCurrentThread(vm);
}

NATIVE(void, threads) {
    for (int daemon = 0; daemon < 2; daemon++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, attached, daemon ? &thread : NULL);
        pthread_join(thread, &result);
        NUMBER((intptr_t) result);
    }
    NUMBER((*vm)->DetachCurrentThread(vm));
}

NATIVE(void, unregister) { NUMBER(J(UnregisterNatives, cls)); }
NATIVE(jint, over__I, jint x) { return x + 1; }
NATIVE(jint, over___3ILjava_lang_String_2, jintArray x, jstring y) { return (x == NULL) + 2 * (y == NULL); }
/* These two leave the bits above their Java result set. */
NATIVE(jint, wideTrue) { return 0x1280; }
NATIVE(jint, narrow, jint x) { return x * 77; }

NATIVE(jboolean, holdsLock) {
    jclass thread = J(FindClass, "java/lang/Thread");
    return J(CallStaticBooleanMethod, thread, J(GetStaticMethodID, thread, "holdsLock", "(Ljava/lang/Object;)Z"), cls);
}

NATIVE(jdouble, many, jint a, jfloat b, jlong c, jdouble d, jobject e, jbyte f, jshort g, jchar h, jboolean i, jint j,
        jfloat k, jfloat l, jfloat m, jfloat n, jfloat o, jfloat p, jfloat q, jdouble r, jlong s, jobject t) {
    double all[] = {a, b, c, d, J(GetArrayLength, e), f, g, h, i, j, k, l, m, n, o, p, q, r, s, t == NULL}, sum = 0;
    for (int index = 0; index < 20; index++) sum += all[index] * (index + 1);
    return sum;
}
