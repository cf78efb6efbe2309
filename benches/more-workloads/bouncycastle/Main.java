import java.math.BigInteger;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.bouncycastle.crypto.Digest;
import org.bouncycastle.crypto.digests.Blake2bDigest;
import org.bouncycastle.crypto.digests.SHA256Digest;
import org.bouncycastle.crypto.digests.SHA3Digest;
import org.bouncycastle.crypto.ec.CustomNamedCurves;
import org.bouncycastle.crypto.engines.AESEngine;
import org.bouncycastle.crypto.generators.SCrypt;
import org.bouncycastle.crypto.modes.AEADCipher;
import org.bouncycastle.crypto.modes.ChaCha20Poly1305;
import org.bouncycastle.crypto.modes.GCMBlockCipher;
import org.bouncycastle.crypto.params.AEADParameters;
import org.bouncycastle.crypto.params.KeyParameter;
import org.bouncycastle.math.ec.ECPoint;
import org.bouncycastle.math.ec.rfc8032.Ed25519;

public class Main {
    public static void main(String[] args) {
        Harness.run((sum, random) -> {
            byte[] data = bytes(random, Harness.size(2 << 20, 4096)), key = bytes(random, 32);
            for (Digest digest : List.of(new SHA256Digest(), new SHA3Digest(256), new Blake2bDigest(256))) {
                byte[] hash = new byte[32];
                digest.update(data, 0, data.length);
                digest.doFinal(hash, 0);
                sum.add(hash);
            }
            for (AEADCipher cipher : List.of(new GCMBlockCipher(new AESEngine()), new ChaCha20Poly1305())) {
                cipher.init(true, new AEADParameters(new KeyParameter(key), 128, bytes(random, 12)));
                byte[] sealed = new byte[cipher.getOutputSize(data.length)];
                cipher.doFinal(sealed, cipher.processBytes(data, 0, data.length, sealed, 0));
                sum.add(Arrays.copyOfRange(sealed, data.length, sealed.length));
            }
            sum.add(SCrypt.generate(key, bytes(random, 16), Harness.size(4096, 16), 8, 1, 32));
            ECPoint point = CustomNamedCurves.getByName("secp256r1").getG();
            for (int i = 0; i < Harness.size(60, 2); i++) {
                byte[] secret = bytes(random, 32), signature = new byte[64], open = new byte[32];
                Ed25519.generatePublicKey(secret, 0, open, 0);
                Ed25519.sign(secret, 0, data, 0, 200, signature, 0);
                Harness.check(Ed25519.verify(signature, 0, open, 0, data, 0, 200), "a signature is refused");
                point = point.multiply(new BigInteger(1, secret)).normalize();
                sum.add(signature).add(point.getEncoded(true));
            }
        });
    }

    private static byte[] bytes(Random random, int count) {
        byte[] bytes = new byte[count];
        random.nextBytes(bytes);
        return bytes;
    }
}
