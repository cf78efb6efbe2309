#include <jni.h>
#include <stdatomic.h>
#include <unistd.h>

/* Flushes subnormals to zero as the library loads, as one built with -ffast-math does. */
__attribute__((constructor)) static void flush_to_zero(void) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#endif
}

static jweak weak;
static atomic_bool is_held, is_released;

JNIEXPORT void JNICALL Java_Hazards_watch(JNIEnv *env, jclass cls, jobject object) {
    if (weak != NULL) (*env)->DeleteWeakGlobalRef(env, weak);
    weak = (*env)->NewWeakGlobalRef(env, object);
}

JNIEXPORT jobject JNICALL Java_Hazards_watched(JNIEnv *env, jclass cls) { return (*env)->NewLocalRef(env, weak); }

JNIEXPORT void JNICALL Java_Hazards_hold(JNIEnv *env, jclass cls, jbyteArray array) {
    jbyte *bytes = (*env)->GetPrimitiveArrayCritical(env, array, NULL);
    is_held = 1;
    while (!is_released) usleep(1000);
    bytes[0] = 7;
    (*env)->ReleasePrimitiveArrayCritical(env, array, bytes, 0);
}

JNIEXPORT jboolean JNICALL Java_Hazards_isHeld(JNIEnv *env, jclass cls) { return is_held; }

JNIEXPORT void JNICALL Java_Hazards_release(JNIEnv *env, jclass cls) { is_released = 1; }
