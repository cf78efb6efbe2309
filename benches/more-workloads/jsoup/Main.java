import java.util.List;
import org.jsoup.Jsoup;
import org.jsoup.nodes.Document;
import org.jsoup.safety.Cleaner;
import org.jsoup.safety.Safelist;

public class Main {
    public static void main(String[] args) throws Exception {
        List<String> pages = List.copyOf(Harness.sources(args[0], "java.base/java/util/").values());
        Harness.run((sum, random) -> {
            for (String page : pages.subList(0, Harness.size(30, 3))) {
                Document document = Jsoup.parse(page);
                for (String query : List.of("p > a[href]", "li:nth-child(2n)", "pre:contains(new)", "tr td, p + p")) {
                    sum.add(document.select(query).text().hashCode());
                }
                sum.add(new Cleaner(Safelist.relaxed()).clean(document).outerHtml().hashCode());
            }
        });
    }
}
