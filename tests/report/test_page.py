import numpy as np

from layermill.gis.files import Provenance
from layermill.report.page import Card, Page


def test_users_text_stays_text_everywhere():
    text, picture = '"><script>林</script>', np.zeros((2, 2, 3), np.uint8)
    page = Page(text, Provenance.of("test", field=text)).heading(text).text(text).facts({text: text})
    page.table([text], [[text]], text).legend({text: "#000000"}).figure(picture, text)
    html = page.gallery([Card(picture, text)]).confusion(np.ones((1, 1)), [text], text).html()
    assert "<script" not in html
    assert html.count("&lt;script&gt;林") == 17
