"""Small documents of each format."""

import base64
import io

import docx
import fpdf

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def pdf(*pages, password=None):
    """A page that is None holds only a picture."""
    document = fpdf.FPDF()
    document.set_font("helvetica")
    if password:
        document.set_encryption(owner_password=password, user_password=password)
    for text in pages:
        document.add_page()
        document.cell(text=text) if text else document.image(io.BytesIO(PNG))
    return bytes(document.output())


def word(heading, text, row):
    document = docx.Document()
    document.add_heading(heading)
    document.add_paragraph(text)
    for cell, value in zip(document.add_table(1, len(row)).rows[0].cells, row, strict=True):
        cell.text = value
    document.save(file := io.BytesIO())
    return file.getvalue()
