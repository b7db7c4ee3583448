"""One `APIRouter` for each page, or for each group of its forms."""
