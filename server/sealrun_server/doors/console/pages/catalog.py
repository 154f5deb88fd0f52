"""The catalog, and the table that takes many tools to publication."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from sealrun_server.doors.console.rendering import Visitor, render
from sealrun_server.operations.catalog import accepting, browsing

router = APIRouter()


@router.get("/tools")
async def catalog_page(
    request: Request, caller: Visitor, filters: Annotated[browsing.Filters, Query()]
) -> Response:
    chosen = [(facet, value) for facet in browsing.FACETS for value in getattr(filters, facet)]

    def toggled(facet: str, value: str) -> str:
        """The address of the first page, with this filter added or taken away."""
        pairs = sorted({*chosen} ^ {(facet, value)})
        return f"/tools?{urlencode([('q', filters.q), *pairs] if filters.q else pairs)}"

    return render(
        request,
        caller,
        "catalog.html",
        listing=await browsing.browse(caller, filters),
        facets=browsing.FACETS,
        query=filters.q,
        chosen=chosen,
        toggled=toggled,
    )


@router.get("/tools/acceptance")
async def acceptance_page(
    request: Request, caller: Visitor, query: Annotated[accepting.AwaitingQuery, Query()]
) -> Response:
    awaiting = await accepting.list_awaiting(caller, query)
    return render(request, caller, "catalog_acceptance.html", awaiting=awaiting)


@router.get("/tools/review")
async def review_page(
    request: Request, caller: Visitor, paging: Annotated[browsing.Paging, Query()]
) -> Response:
    return render(request, caller, "catalog_review.html", queue=await browsing.review_queue(caller, paging))
