import org.sat4j.core.VecInt;
import org.sat4j.minisat.SolverFactory;
import org.sat4j.specs.ISolver;

public class Main {
    public static void main(String[] args) {
        Harness.run((sum, random) -> {
            for (int problem = 0; problem < Harness.size(16, 1); problem++) {
                int variables = 140;
                ISolver solver = SolverFactory.newDefault();
                solver.setTimeoutOnConflicts(Integer.MAX_VALUE);
                solver.newVar(variables);
                for (int clause = 0; clause < variables * 4.26; clause++) {
                    int[] literals = random.ints(1, variables + 1).distinct().limit(3).toArray();
                    for (int i = 0; i < literals.length; i++) {
                        literals[i] *= random.nextBoolean() ? 1 : -1;
                    }
                    solver.addClause(new VecInt(literals));
                }
                sum.add(solver.isSatisfiable() ? 1 : 0).add(solver.getStat().get("conflicts").longValue());
            }
        });
    }
}
