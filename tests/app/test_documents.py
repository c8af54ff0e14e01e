"""What a person sees in a file is what is indexed, and what a model reads of an attachment."""

import io
import json
import zipfile
from pathlib import Path

import docx
import fpdf
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml

from onceward import Attachment, KnowledgeTool
from onceward.documents.parsing import Reader, Section
from onceward.search.index import Index
from onceward.tools.knowledge.chunking import passages
from tests.support import documents
from tests.support.apps import User

W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
SPACES = f'xmlns:w="{W}" xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
ROWS = [[f"Steel kettle, model K{n}", str(n + 10), str(n + 200)] for n in range(70)]
HEADER = ["item", "wholesale", "retail"]


@pytest.fixture
async def read():
    async with Reader() as reader:

        async def read(kind, data):
            return await reader.read(kind, data.encode() if isinstance(data, str) else data)

        yield read


def text_of(content):
    return "\n".join(section.text for section in content.sections)


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def rezipped(data, change=lambda content: content, **more):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(new := io.BytesIO(), "w") as to:
        for name, content in ({n: change(old.read(n)) for n in old.namelist()} | more).items():
            to.writestr(name, content)
    return new.getvalue()


BOX = f"<w:txbxContent><w:p>{run('Pets stay free.')}</w:p></w:txbxContent>"
INSIDE_A_PARAGRAPH = [
    (f"<w:ins>{run('not ')}</w:ins>", "It is not due."),
    ("<w:del><w:r><w:delText>not </w:delText></w:r></w:del>", "It is due."),
    (
        f"<w:moveFrom>{run('then ')}</w:moveFrom><w:moveTo>{run('now ')}</w:moveTo>",
        "It is now due.",
    ),
    (f"<w:sdt><w:sdtContent>{run('not ')}</w:sdtContent></w:sdt>", "It is not due."),
    (f'<w:fldSimple w:instr="REF a">{run("not ")}</w:fldSimple>', "It is not due."),
    (f"<w:hyperlink>{run('not ')}</w:hyperlink>", "It is not due."),
    (run("not ", "<w:vanish/>"), "It is due."),
    (run("not ", '<w:vanish w:val="0"/>'), "It is not due."),
    (run("not ", '<w:rStyle w:val="Unseen"/>'), "It is due."),
    (run("12") + '<w:r><w:br w:type="page"/></w:r>' + run("34 "), "It is 12  \n34 due."),
    (run("not ", "<w:dstrike/>"), "It is ~~not~~ due."),
    (run("10") + run("2 ", '<w:vertAlign w:val="superscript"/>'), "It is 10^2 due."),
    ("<m:oMath><m:r><m:t>x=2 </m:t></m:r></m:oMath>", "It is x=2 due."),
    (f"<w:r><w:pict>{BOX}</w:pict></w:r>", "It is due.\n\nPets stay free."),
    (f"<w:r><w:drawing>{BOX}</w:drawing></w:r>", "It is due.\n\nPets stay free."),
]


@pytest.mark.heavy
async def test_word_is_read_as_it_is_shown(read):
    for inside, expected in INSIDE_A_PARAGRAPH:
        document = docx.Document()
        document.styles.add_style("Unseen", WD_STYLE_TYPE.CHARACTER).font.hidden = True
        paragraph = f"<w:p {SPACES}>{run('It is ')}{inside}{run('due.')}</w:p>"
        document.element.body.insert(0, parse_xml(paragraph))
        assert text_of(await read("docx", saved(document))) == expected, inside


@pytest.mark.heavy
async def test_words_headers_tables_and_strict_files(read):
    document = docx.Document()
    document.sections[0].footer.paragraphs[0].text = "Prices include tax"
    grid = document.add_table(3, 2)
    for cell, text in zip(grid._cells, ["Room", "Price", "Suite", "90", "", ""], strict=True):
        cell.text = text
    grid.cell(1, 0).merge(grid.cell(2, 0))
    for cell, text in zip(grid.cell(2, 1).add_table(1, 2)._cells, ["May", "70"], strict=True):
        cell.text = text

    def strict(content):
        return content.replace(W.encode(), b"http://purl.oclc.org/ooxml/wordprocessingml/main")

    for data in (saved(document), rezipped(saved(document), strict)):
        assert await read("docx", data) == (
            [
                ("", "Room | Price\n--- | ---\nSuite | 90\nSuite | May, 70"),
                ("header and footer", "Prices include tax"),
            ],
            "",
        )


PAGES = [
    ("<head><title>T</title><p>Open<p>daily", "Open\n\ndaily"),
    ("<p>It is <span hidden>not </span><i style='display: none'>never </i>due", "It is due"),
    (
        "<style>.tab{display:none} .on{display:block} @media print{p{display:none}}</style>"
        "<p class=tab>Old<p class='tab on'>New</p><dialog>Closed</dialog>",
        "New",
    ),
    ("<div style='display:flex'><span>Room 12</span><span>80 EUR</span></div>", "Room 12 80 EUR"),
    ("<select><option>Tea<option selected>Milk</select>", "Milk"),
    ("<table><tr><td>Gold<td><img alt=yes></table>", "Gold | yes"),
    (b'<meta charset="iso-8859-1"><p>\x805', "€5"),
    ("<header>Call</header><main>us</main><footer>now</footer>", "Call\n\nus\n\nnow"),
    (
        "<p>Was <strike>9</strike> <b style='text-decoration:line-through'>8</b> 7",
        "Was ~~9~~ ~~8~~ 7",
    ),
    (
        "<select><option>Tea<option>Milk</select><input value=Ada><input type=hidden value=x>",
        "Tea  Milk  Ada",
    ),
    ("<p>Stornie&shy;rung &lt;b&gt;", "Stornierung <b>"),
    ('<meta charset="windows-1252"><p>Caf\xe9'.encode("cp1252"), "Café"),
    ("<table><tr><td>#<td>a|b<tr><td><td>2</table>", "| # | a\\|b\n--- | ---\n| | 2"),
    (
        "<table><caption>Rates</caption><tr><th rowspan=2>Room<th colspan=2>Summer"
        "<tr><th>Day<th>Week<tr><td>Suite<td colspan=2>Ask</table>",
        "Rates\n\nRoom | Summer Day | Summer Week\n--- | --- | ---\nSuite | Ask | Ask",
    ),
    ("<table><tr><td>Menu<td><h1>Pool</h1>Open</table>", "Menu\nOpen"),
]


async def test_html_is_read_as_a_browser_shows_it(read):
    for page, expected in PAGES:
        assert text_of(await read("html", page)) == expected, page


def as_csv(delimiter=",", above=""):
    rows = (delimiter.join(f'"{cell}"' for cell in row) for row in [HEADER, *ROWS])
    return "csv", above + "\r\n".join(rows)


def as_html():
    return "html", "<table>" + "".join(f"<tr><td>{'<td>'.join(row)}" for row in [HEADER, *ROWS])


def as_markdown():
    return "md", "Stock:\n" + "\n".join(
        f"|{'|'.join(r)}|" for r in [HEADER, ["-", ":-:", "-"], *ROWS]
    )


def as_word():
    grid = (document := docx.Document()).add_table(0, 3)
    for row in [HEADER, *ROWS]:
        for cell, text in zip(grid.add_row().cells, row, strict=True):
            cell.text = text
    return "docx", saved(document)


def as_pdf():
    document = fpdf.FPDF()
    document.footer = lambda: document.text(10, 290, f"Page {document.page} of the price list")
    document.set_font("helvetica")
    document.add_page()
    with document.table([HEADER, *ROWS], width=100, repeat_headings=0):  # so that cells wrap
        pass
    return "pdf", bytes(document.output())


@pytest.mark.parametrize(
    "make",
    [
        as_csv,
        lambda: as_csv(";", "\ufeffsep=;\nStock, as of May;;\n;;\n"),
        lambda: as_csv("\t"),
        as_html,
        as_markdown,
        as_word,
        as_pdf,
    ],
)
async def test_each_passage_of_a_table_has_whole_rows_under_its_header(read, make):
    found = []
    for _, text in passages((await read(*make())).sections):
        rows = [[c.strip() for c in r.strip("|").split("|")] for r in text.split("\n") if "|" in r]
        assert (rows[:1] in ([HEADER], []), len(text) <= 900) == (True, True)
        found += rows[2:]
    assert found == ROWS


async def test_a_new_table_overleaf_keeps_its_own_header_and_raised_digits_stand_apart(read):
    document = fpdf.FPDF()
    document.set_font("helvetica")
    for rows in ([HEADER, ROWS[0]], [["name", "phone", "floor"], ["Ann", "555", "2"]]):
        document.add_page()
        with document.table(rows):
            pass
    document.write_html("<p>It is $50<sup>1</sup> for 10<sup>3</sup></p>")
    second = (await read("pdf", bytes(document.output()))).sections[1].text
    assert second == "name | phone | floor\n--- | --- | ---\nAnn | 555 | 2\n\nIt is $50^1 for 10^3"


@pytest.mark.parametrize(
    ("written", "rows"),
    [
        ("Artikel;Preis, netto\nTee;1,50", ["Artikel | Preis, netto", "Tee | 1,50"]),
        ('item,size\nTV,"55 inch\nLamp,big', ["item | size", 'TV | "55 inch', "Lamp | big"]),
        ("name,price\nTea,1,new\nPot,2,old", ["name | price", "Tea | 1 | new", "Pot | 2 | old"]),
        ("name,price,\nTea,1,\n", ["name | price", "Tea | 1"]),
    ],
)
async def test_an_untidy_spreadsheet(read, written, rows):
    assert [r for r in text_of(await read("csv", written)).split("\n") if "---" not in r] == rows


def test_a_long_row_stays_whole_and_an_endless_one_is_cut():
    for words, count in ((400, 1), (4000, 40)):
        cut = list(passages([Section("", f"a | b\n--- | ---\n1 | {'word ' * words}")]))
        assert all(text.startswith("a | b\n") for _, text in cut)
        assert (sum(text.count("word") for _, text in cut), len(cut) <= count) == (words, True)


async def test_json_keeps_its_records_whole_and_its_numbers_exact(read):
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    text = json.dumps({"city": "Zürich\nWest", "stock": records}, indent=2)
    content = await read("json", text.replace("{", '{"rate": 0.10000000000000000001,', 1))
    lines = [line for _, passage in passages(content.sections) for line in passage.split("\n\n")]
    assert lines[0] == '{"rate": 0.10000000000000000001, "city": "Zürich West"}'
    assert lines[1:] == [f"stock[{at}]: {json.dumps(each)}" for at, each in enumerate(records)]


async def test_what_is_written_on_a_pdf_is_read(read):
    field = (
        "/Type/Annot/Subtype/Widget/FT/Tx/T(n)/V(Ada Lovelace)/Rect[9 9 300 40]/F 4/DA(/H 12 Tf)"
    )
    font = "/DR<</Font<</H<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        f"/Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]{font}>>",
        "/Type/Pages/Kids[3 0 R]/Count 1",
        "/Type/Page/Parent 2 0 R/MediaBox[0 0 400 400]/Annots[4 0 R]",
        field,
    ]
    body = "".join(f"{n} 0 obj<<{each}>>endobj\n" for n, each in enumerate(objects, 1))
    assert text_of(await read("pdf", f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>")) == "Ada Lovelace"


OLE = b"\xd0\xcf\x11\xe0"


@pytest.mark.heavy
async def test_a_file_that_cannot_be_read_is_named_with_its_true_cause(read):
    with zipfile.ZipFile(sheet := io.BytesIO(), "w") as package:
        package.writestr("xl/workbook.xml", "")
    for kind, data, cause in [
        ("docx", OLE + "EncryptedPackage".encode("utf-16-le"), "it is encrypted"),
        ("docx", OLE, "an old .doc"),
        ("docx", sheet.getvalue(), "not a Word document"),
        ("docx", b"", "it is empty"),
        ("pdf", "<html>Sign in first</html>", "it is not a PDF"),
        ("html", "<script>render()</script><div id=app></div>", "it shows no text"),
        ("html", "<div>" * 100_000 + "a", "nests more than 250 deep"),
        ("json", "[" * 100_000, "nests more than 64 deep"),
        ("csv", "café".encode("cp1252"), "Save it as UTF-8"),
    ]:
        with pytest.raises(ValueError, match=cause):
            await read(kind, data)


@pytest.mark.heavy
async def test_a_file_that_is_read_in_part_says_so_in_both_uses(start, model, caplog):
    Path("knowledge").mkdir()
    Path("knowledge/a.pdf").write_bytes(data := documents.pdf("Cover", None))
    chart = {"word/charts/chart1.xml": "<a/>"}
    Path("knowledge/b.docx").write_bytes(rezipped(documents.word("A", "B", ["c"]), **chart))
    user = User(await start(KnowledgeTool("search")))
    assert [each.message for each in caplog.records if each.levelname == "WARNING"] == [
        "Read only part of knowledge/a.pdf: there is a picture that may be a scan on page 2.",
        "Read only part of knowledge/b.docx: its charts are not read.",
    ]
    model.add("I see.")
    await user.chat("Look", attachments=[Attachment("a.pdf", data)])
    assert "scan on page 2" in model.requests[0].messages[-1]["multipart_content"][0]["text"]


async def test_a_lone_heading_and_a_common_word_are_found(start):
    Path("a.md").write_text("# The sauna is closed\n\n# Pool\n## Hours\nFrom May.")
    user = User(await start(KnowledgeTool("search", sources=["a.md"])))
    for query, text in (("sauna", "The sauna is closed"), ("May", "From May.")):
        assert [each["text"] for each in (await user.invoke("search", {"query": query})).data] == [
            text
        ]


@pytest.mark.parametrize(
    ("written", "query"),
    [
        ("Stornie\xadrungs\u200bkosten", "Stornierungskosten"),
        ("Stornie-\nrung", "Stornierung"),
        ("Stornie&shy;rung", "Stornierung"),
        ("e-mail", "email"),
        ("checkin", "check\u2011in"),
        ("Z\\u00fcrich", "Zurich"),
        ("Zu\u0308rich", "ZÜRICH"),
        ("o\ufb03ce", "office"),
        ("Łódź", "lodz"),
        ("İstanbul", "istanbul"),
        ("Straße", "strasse"),
        ("Ξενοδοχείο", "ΞΕΝΟΔΟΧΕΙΟ"),
        ("ёлка", "елка"),
        ("الفُنْـدُق", "الفندق"),
        ("שָׁלוֹם", "שלום"),
        ("酒店允许携带猫和狗。", "猫"),
        ("ホテ\nル", "テル"),
        ("방은 깨끗합니다", "방"),
        ("होटल", "होटल"),
    ],
)
def test_a_word_is_found_however_it_is_written(written, query):
    assert [hit.position for hit in Index(["हटल other words", written]).search(query, 5)] == [1]
