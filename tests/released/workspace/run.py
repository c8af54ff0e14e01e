from agenticai_core.cli.runner import main

if __name__ == "__main__":
    main(app_module="src.app")
