import java.io.IOException;
import java.io.StringReader;
import java.util.List;
import java.util.Random;
import weka.classifiers.Classifier;
import weka.classifiers.functions.SMO;
import weka.classifiers.lazy.IBk;
import weka.classifiers.rules.JRip;
import weka.classifiers.trees.J48;
import weka.classifiers.trees.RandomForest;
import weka.core.Instances;

public class Main {
    private static final int COLUMNS = 10;

    public static void main(String[] args) {
        Harness.run((sum, random) -> {
            Instances known = table(random, Harness.size(600, 60)), unknown = table(random, Harness.size(600, 20));
            RandomForest forest = new RandomForest();
            forest.setNumTrees(10);
            for (Classifier classifier : List.of(new J48(), forest, new JRip(), new SMO(), new IBk(3))) {
                classifier.buildClassifier(known);
                for (int row = 0; row < unknown.numInstances(); row++) {
                    sum.add(classifier.classifyInstance(unknown.instance(row)));
                }
            }
        });
    }

    private static Instances table(Random random, int rows) throws IOException {
        StringBuilder text = new StringBuilder("@relation parts\n");
        for (int column = 0; column < COLUMNS; column++) {
            text.append("@attribute x").append(column).append(" numeric\n");
        }
        text.append("@attribute grade {a,b,c}\n@data\n");
        for (int row = 0; row < rows; row++) {
            int grade = random.nextInt(3);
            for (int column = 0; column < COLUMNS; column++) {
                text.append((random.nextInt(1000) + 200 * ((grade + column) % 3)) / 100.0).append(',');
            }
            text.append("abc".charAt(grade)).append('\n');
        }
        Instances table = new Instances(new StringReader(text.toString()));
        table.setClassIndex(COLUMNS);
        return table;
    }
}
