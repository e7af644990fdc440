"""The methods of `ctx` that take Hermes Agent's classes. Each adapter is imported only when a plugin needs it."""

from typing import Any

from ..context import PluginContext
from ..rpc import Function


class HermesContext(PluginContext):
    def register_memory_provider(self, provider: Any) -> None:
        if not (hasattr(provider, "get_tool_schemas") and hasattr(provider, "initialize")):
            return super().register_memory_provider(provider)
        from .memory import register

        register(self._host, self, provider)

    def register_context_engine(self, name: Any = None, summarise: Function | None = None, engine: Any = None) -> None:
        if not hasattr(engine or name, "compress"):
            return super().register_context_engine(name, summarise)
        from .engine import register

        register(self._host, self, engine or name)

    def register_tts_provider(self, provider: Any) -> None:
        self._register_media("tts", provider)

    def register_transcription_provider(self, provider: Any) -> None:
        self._register_media("transcription", provider)

    def register_image_gen_provider(self, provider: Any) -> None:
        self._register_media("image_gen", provider)

    def register_video_gen_provider(self, provider: Any) -> None:
        self._register_media("video_gen", provider)

    def register_web_search_provider(self, provider: Any) -> None:
        from .web import register

        register(self._host, provider)

    def register_platform(
        self,
        name: str,
        label: str,
        adapter_factory: Function,
        check_fn: Function,
        validate_config: Function | None = None,
        required_env: list[str] | None = None,
        install_hint: str = "",
        **options: Any,
    ) -> None:
        from .platforms import register

        options |= {"name": name, "label": label, "adapter_factory": adapter_factory, "check_fn": check_fn}
        options |= {"validate_config": validate_config, "required_env": required_env or []}
        register(self._host, {**options, "install_hint": install_hint})

    def _register_media(self, kind: str, provider: Any) -> None:
        from .media import register

        register(self._host, kind, provider)
