"""Passes clients' requests for resources, prompts and completions to the right upstream."""

from contextlib import suppress
from typing import Any, TypeVar

import mcp_types as types
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.shared.uri_template import UriTemplate

from onceward._base.suggestions import unknown_name
from onceward.gateway.catalogue import OfferedPrompt
from onceward.gateway.paging import invalid_cursor, page_of
from onceward.gateway.relay import Caller, Relay
from onceward.gateway.upstream import MAX_PAGES, Upstream
from onceward.gateway.upstreams import Upstreams
from onceward.mcp.transports import Context

Page = TypeVar("Page", types.ListResourcesResult, types.ListResourceTemplatesResult)

_LIST_REQUESTS: dict[type, Any] = {
    types.ListResourcesResult: types.ListResourcesRequest,
    types.ListResourceTemplatesResult: types.ListResourceTemplatesRequest,
}


class Passthrough:
    """The handlers of the requests that have no side effect, and so do not meet the ledger."""

    def __init__(self, upstreams: Upstreams, relay: Relay) -> None:
        self._upstreams, self._relay = upstreams, relay

    def add_to(self, server: Server[Any]) -> None:
        """Add the handlers for each capability that some upstream has."""
        add, offered = server.add_request_handler, [e.capabilities for e in self._upstreams.all]
        if any(each.prompts for each in offered):
            add("prompts/list", types.PaginatedRequestParams, self._list_prompts)
            add("prompts/get", types.GetPromptRequestParams, self._get_prompt)
        if any(each.resources for each in offered):
            add("resources/list", types.PaginatedRequestParams, self._list_resources)
            add("resources/templates/list", types.PaginatedRequestParams, self._list_templates)
            add("resources/read", types.ReadResourceRequestParams, self._read_resource)
        if any(each.completions for each in offered):
            add("completion/complete", types.CompleteRequestParams, self._complete)

    async def owner_of(self, uri: str, caller: Caller) -> Upstream:
        """Return the upstream that has a resource or a template, or raise an MCPError.

        A URI cannot be given a prefix, since it also appears inside results. So if there are
        several upstreams with resources, exactly one must list the URI or a template for it.
        """
        owners = self._with_resources
        if len(owners) > 1:
            owners = [each for each in owners if await _lists(each, uri, caller)]
        if len(owners) > 1:
            names = " and ".join(repr(each.name) for each in owners)
            message = f"The servers {names} each have the resource {uri!r}, so it is ambiguous."
            raise MCPError(types.INVALID_PARAMS, message)
        if not owners:
            raise MCPError(types.INVALID_PARAMS, f"No server lists the resource {uri!r}.")
        return owners[0]

    @property
    def _with_resources(self) -> list[Upstream]:
        return [each for each in self._upstreams.all if each.capabilities.resources]

    async def _list_prompts(self, _: Context, params: types.PaginatedRequestParams) -> Any:
        prompts, cursor = page_of(self._upstreams.catalogue.listed_prompts, params.cursor)
        return types.ListPromptsResult(prompts=prompts, next_cursor=cursor)

    async def _get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> Any:
        async def get(caller: Caller) -> types.GetPromptResult:
            upstream, prompt = self._prompt(params.name)
            own = types.GetPromptRequestParams(name=prompt.name, arguments=params.arguments)
            request = types.GetPromptRequest(params=own)
            return await upstream.forward(request, types.GetPromptResult, caller)

        if self._relay.is_resuming(params):
            return await self._relay.resume(context, params)
        return await self._relay.run(context, get)

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> Any:
        async def read(caller: Caller) -> types.ReadResourceResult:
            upstream = await self.owner_of(params.uri, caller)
            own = types.ReadResourceRequestParams(uri=params.uri)
            request = types.ReadResourceRequest(params=own)
            return await upstream.forward(request, types.ReadResourceResult, caller)

        if self._relay.is_resuming(params):
            return await self._relay.resume(context, params)
        return await self._relay.run(context, read)

    async def _complete(self, context: Context, params: types.CompleteRequestParams) -> Any:
        caller, ref = self._relay.caller(context), params.ref
        if isinstance(ref, types.PromptReference):
            upstream, prompt = self._prompt(ref.name)
            ref = types.PromptReference(name=prompt.name)
        else:
            upstream = await self.owner_of(ref.uri, caller)
        if not upstream.capabilities.completions:
            return types.CompleteResult(completion=types.Completion(values=[]))
        own = types.CompleteRequestParams(ref=ref, argument=params.argument, context=params.context)
        request = types.CompleteRequest(params=own)
        return await upstream.forward(request, types.CompleteResult, caller)

    async def _list_resources(self, context: Context, params: types.PaginatedRequestParams) -> Any:
        return await self._page(context, params.cursor, types.ListResourcesResult)

    async def _list_templates(self, context: Context, params: types.PaginatedRequestParams) -> Any:
        return await self._page(context, params.cursor, types.ListResourceTemplatesResult)

    async def _page(self, context: Context, cursor: str | None, kind: type[Page]) -> Page:
        """Return one upstream's page. A cursor is that upstream's position and its own cursor."""
        upstreams = self._with_resources
        position, _, inner = (cursor or "0:").partition(":")
        if position not in map(str, range(len(upstreams))):
            raise invalid_cursor()
        at = int(position)
        page = await _page_from(upstreams[at], kind, inner or None, self._relay.caller(context))
        if page.next_cursor:
            page.next_cursor = f"{at}:{page.next_cursor}"
        elif at + 1 < len(upstreams):
            page.next_cursor = f"{at + 1}:"
        return page

    def _prompt(self, name: str) -> OfferedPrompt:
        prompts = self._upstreams.catalogue.prompts
        if name not in prompts:
            raise MCPError(types.INVALID_PARAMS, unknown_name("prompt", name, prompts))
        return prompts[name]


async def _page_from(
    upstream: Upstream, kind: type[Page], cursor: str | None, caller: Caller
) -> Page:
    request = _LIST_REQUESTS[kind](params=types.PaginatedRequestParams(cursor=cursor))
    try:
        return await upstream.forward(request, kind, caller)
    except MCPError as error:
        if error.code != types.METHOD_NOT_FOUND:  # Many servers have only one of the two lists.
            raise
        return kind.model_validate({"resources": [], "resourceTemplates": []})


async def _pages(upstream: Upstream, kind: type[Page], caller: Caller) -> list[Page]:
    pages = [await _page_from(upstream, kind, None, caller)]
    while (cursor := pages[-1].next_cursor) and len(pages) < MAX_PAGES:
        pages.append(await _page_from(upstream, kind, cursor, caller))
    return pages


async def _lists(upstream: Upstream, uri: str, caller: Caller) -> bool:
    """Return whether an upstream lists this resource or template, or a template that matches it."""
    for page in await _pages(upstream, types.ListResourceTemplatesResult, caller):
        for template in (each.uri_template for each in page.resource_templates):
            with suppress(ValueError):
                if template == uri or UriTemplate.parse(template).match(uri) is not None:
                    return True
    pages = await _pages(upstream, types.ListResourcesResult, caller)
    return any(each.uri == uri for page in pages for each in page.resources)
