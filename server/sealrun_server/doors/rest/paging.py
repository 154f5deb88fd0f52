"""Lists in pages. The body stays a plain list, and the header `Link` gives the address of the next page."""

from dataclasses import dataclass
from typing import Annotated, TypeVar
from urllib.parse import quote

from fastapi import Depends, Query, Request, Response

from sealrun_server.operations.base import Span

T = TypeVar("T")


@dataclass(frozen=True)
class _NextPage:
    request: Request
    response: Response

    def starts(self, **query: str | int) -> None:
        onward = self.request.url.include_query_params(**query).query
        self.response.headers["Link"] = f'<{quote(self.request.scope["path"])}?{onward}>; rel="next"'


async def _next_page(request: Request, response: Response) -> _NextPage:
    return _NextPage(request, response)


NextPage = Annotated[_NextPage, Depends(_next_page)]


@dataclass(frozen=True)
class _Window:
    """For a list that is given whole unless the caller asks for less."""

    next_page: _NextPage
    offset: int
    limit: int | None

    @property
    def span(self) -> Span:
        """What to read: one more than fits, which tells whether there is a next page."""
        return Span(self.offset, self.limit and self.limit + 1)

    def page(self, of_span: list[T]) -> list[T]:
        if self.limit and len(of_span) > self.limit:
            self.next_page.starts(offset=self.offset + self.limit)
        return of_span[: self.limit]

    def of(self, whole: list[T]) -> list[T]:
        return self.page(self.span.of(whole))


async def _window(
    next_page: NextPage,
    offset: Annotated[int, Query(ge=0, lt=2**31, description="Leave out this many")] = 0,
    limit: Annotated[int | None, Query(ge=1, le=10**9, description="By default, all")] = None,
) -> _Window:
    return _Window(next_page, offset, limit)


Window = Annotated[_Window, Depends(_window)]
