package vela;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Gives up a class's identity, as JEP 401's {@code value} modifier does, with any javac. Other JVMs ignore it. */
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.TYPE)
public @interface ValueClass {
    /** False lets a racing reader see fields from two different writes, so that any size can be flattened. */
    boolean atomic() default true;
}
